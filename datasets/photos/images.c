// The `images` type: photos with a class each.
#include <string.h>
#include <strings.h>

#include "core/base/dictionary.h"
#include "core/base/notice.h"
#include "datasets/common/targets.h"
#include "datasets/photos/label_table.h"
#include "datasets/photos/photo_queries.h"

static const Option options[] = {IMAGES_OPTIONS, {0}};
static const Option place_options[] = {LABEL_OPTION, {0}};

typedef struct {
    PhotoSource photos;
    int32_t *classes; // of each record
} ImagesSource;

static bool read_records(const Source *source, Range records, void *const *to) {
    const ImagesSource *own = (const ImagesSource *)source;
    if (to[1])
        memcpy(to[1], own->classes + records.begin,
               (size_t)(records.end - records.begin) * sizeof *own->classes);
    return photo_source_read(source, records, to[0]);
}

static uint64_t hash_classes(const ImagesSource *own) {
    return hash_of(own->classes, (size_t)own->photos.source.count * sizeof *own->classes);
}

static bool former_digest(const Source *source, uint64_t *digest) {
    const ImagesSource *own = (const ImagesSource *)source;
    bool ok = photos_former_digest(&own->photos.prepared, digest);
    *digest = digest_of_pair(*digest, hash_classes(own));
    return ok;
}

// Numbers the readable photos and their classes.
static bool make_records(Pool *pool, ImagesSource *own, const char *const *labels, int files) {
    Source *source = &own->photos.source;
    Names *names = &source->schema.fields[1].codec.names;
    Dictionary classes = {0};
    own->classes = POOL_NEW(pool, int32_t, files);
    if (!own->classes)
        return false;
    for (int i = 0; i < files; i++) {
        if (!photo_is_usable(&own->photos, i))
            continue;
        const int number = dictionary_intern(pool, &classes, labels[i], strlen(labels[i]));
        if (number < 0 ||
            (number == names->count && !POOL_APPEND(pool, names->names, names->count, labels[i])))
            return false;
        own->classes[source->count] = number;
        photo_source_add(&own->photos, i);
    }
    photo_source_seal(&own->photos, hash_classes(own));
    return true;
}

// The commonest slip is to give the folder above the one with the classes.
static bool check_not_splits(const Source *source) {
    static const char *const splits[] = {"train",      "training", "val",    "valid",
                                         "validation", "test",     "testing"};
    const Names classes = field_classes(schema_target(&source->schema, 0));
    int found = 0;
    for (int i = 0; i < classes.count; i++)
        for (int j = 0; j < COUNT_OF(splits); j++)
            found += strcasecmp(classes.names[i], splits[j]) == 0;
    return found < max64(2, classes.count) ||
           refuse("the folders in %s are splits such as '%s', not classes; give data.path the one to train "
                  "on, and data.val or data.test another",
                  source->name, classes.names[0]);
}

static Source *open_images(Pool *pool, const DataType *type, const SourceRequest *request) {
    (void)type;
    const ImagesSettings *settings = request->place.options;
    const char *folder = request->place.path, **labels = NULL;
    ImagesSource *own = POOL_NEW(pool, ImagesSource, 1);
    FoundPhotos files = {0};
    if (!own || !photos_find(pool, folder, &files) ||
        !(labels = photos_label(pool, folder, settings->label, &files, request->problems)))
        return NULL;
    Source *source = &own->photos.source;
    *source = (Source){
        .name = folder,
        .schema = schema_of_pair(photo_field(request), target_field(request->targets->items, 1, folder)),
        .read = read_records,
        .close = photo_source_close,
        .name_record = photo_source_name,
        .former_digest = former_digest};
    if ((request->shapes_only || photos_prepare(pool, folder, &files, photo_options(request),
                                                request->problems, &own->photos.prepared)) &&
        make_records(pool, own, labels, files.count) && check_has_samples(source, request->problems) &&
        (settings->label || check_not_splits(source)))
        return source;
    photo_source_close(source);
    return NULL;
}

const DataType images_data = {
    "images",
    "photos, with the class in their folders or their names, or with a table of labels",
    options,
    sizeof(ImagesSettings),
    open_images,
    .place_options = place_options,
    .queries = &photo_queries,
    .reads_photos = true,
    .variant_key = "labels",
    .variant = &images_with_table,
    .find_whole = photo_source_find_whole};
