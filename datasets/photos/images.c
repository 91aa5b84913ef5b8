// The `images` type: photos with a class each.
#include <string.h>
#include <strings.h>

#include "core/base/dictionary.h"
#include "core/base/notice.h"
#include "datasets/common/targets.h"
#include "datasets/photos/photo_labels.h"
#include "datasets/photos/photo_queries.h"
#include "datasets/photos/prepared_photos.h"

typedef struct {
    Conversion conversion;
    int size, channels;
    const char *label;
} ImagesSettings;

#define LABEL                                                                                      \
    {                                                                                              \
        OPTION(ImagesSettings, label, read_label_pattern), NULL,                                   \
            "a regular expression whose group, in a file's stem, is the class", .forms = FORM_TEXT \
    }

static const Option options[] = {
    {OPTION(ImagesSettings, size, read_int), "224",
     "the side of the square that photos are resized and cropped to", .min = 1, .max = 8192},
    {OPTION(ImagesSettings, channels, read_photo_channels), "3", "3 for colour, or 1 for grey", .min = 1,
     .max = 3, .forms = FORM_INT},
    LABEL,
    {OPTION(Conversion, resize, read_choice), "auto", "whether the square is a photo's centre, or all of it",
     CHOICES("auto", "crop", "stretch")},
    CONVERSION_OPTIONS,
    {0},
};

static const Option place_options[] = {LABEL, {0}};

typedef struct {
    Source source;
    PreparedPhotos prepared; // its photos are moved up, to be one for each record
    int32_t *classes;        // of each record
} ImagesSource;

static bool read_records(const Source *source, Range records, void *const *to) {
    const ImagesSource *own = (const ImagesSource *)source;
    const int64_t bytes = field_bytes(source->schema.fields);
    if (to[1])
        memcpy(to[1], own->classes + records.begin,
               (size_t)(records.end - records.begin) * sizeof *own->classes);
    for (int64_t record = records.begin; to[0] && record < records.end; record++)
        if (!input_read(&own->prepared.cached.file, own->prepared.photos[record].offset,
                        (char *)to[0] + (record - records.begin) * bytes, bytes))
            return false;
    return true;
}

static bool read_whole(const Source *source, int64_t record, Pool *pool, Picture *picture) {
    const PreparedPhotos *prepared = &((const ImagesSource *)source)->prepared;
    const StoredPhoto *photo = &prepared->photos[record];
    int channels = field_width(source->schema.fields);
    int64_t bytes = (int64_t)photo->width * photo->height * channels;
    *picture = (Picture){POOL_NEW(pool, char, bytes), photo->width, photo->height, channels, DTYPE_U8};
    return picture->values &&
           input_read(&prepared->cached.file, photo->offset + field_bytes(source->schema.fields),
                      picture->values, bytes);
}

static void close_images(Source *source) {
    prepared_close(&((ImagesSource *)source)->prepared.cached);
}

static uint64_t digest_with_classes(const ImagesSource *own, uint64_t of_photos) {
    uint64_t parts[] = {of_photos, hash_of(own->classes, (size_t)own->source.count * sizeof *own->classes)};
    return hash_of(parts, sizeof parts) | 1;
}

static bool former_digest(const Source *source, uint64_t *digest) {
    const ImagesSource *own = (const ImagesSource *)source;
    bool ok = photos_former_digest(&own->prepared, digest);
    *digest = digest_with_classes(own, *digest);
    return ok;
}

// Numbers the readable photos and their classes.
static bool make_records(Pool *pool, ImagesSource *own, const char *const *labels, int files) {
    Source *source = &own->source;
    StoredPhoto *photos = own->prepared.photos;
    Names *names = &source->schema.fields[1].codec.names;
    Dictionary classes = {0};
    own->classes = POOL_NEW(pool, int32_t, files);
    for (int i = 0; own->classes && i < files; i++) {
        if (photos && photos[i].offset < 0)
            continue;
        int number = dictionary_find(&classes, labels[i], strlen(labels[i]));
        if (number < 0 && (!dictionary_add(pool, &classes, labels[i], strlen(labels[i])) ||
                           !POOL_APPEND(pool, names->names, names->count, labels[i])))
            return false;
        if (photos)
            photos[source->count] = photos[i];
        own->classes[source->count++] = number < 0 ? classes.count - 1 : number;
    }
    source->digest = photos && own->classes ? digest_with_classes(own, own->prepared.cached.digest) : 0;
    source->state = own->prepared.cached.state;
    source->prepared_bytes = own->prepared.cached.file.bytes;
    return own->classes != NULL;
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
    const Field photo = {.shape = DIMS(1, settings->size, settings->size, settings->channels),
                         .dtype = DTYPE_U8,
                         .origin = folder,
                         .codec.all_formats = !is_released_run(request)};
    own->source = (Source){.name = folder,
                           .schema = schema_of_pair(photo, target_field(request->targets->items, 1, folder)),
                           .read = read_records,
                           .close = close_images,
                           .former_digest = former_digest};
    PhotoOptions how = {.crop = {NULL, settings->size, settings->size, settings->channels, DTYPE_U8},
                        .conversion = settings->conversion,
                        .keeps_whole = request->keeps_whole,
                        .refuses_new = keeps_released_samples(request),
                        .threads = request->threads};
    if ((request->shapes_only ||
         photos_prepare(pool, folder, &files, how, request->problems, &own->prepared)) &&
        make_records(pool, own, labels, files.count) && check_has_samples(&own->source, request->problems) &&
        (settings->label || check_not_splits(&own->source)))
        return &own->source;
    close_images(&own->source);
    return NULL;
}

const DataType images_data = {"images",
                              "photos, in a folder for each class or with the class in their names",
                              options,
                              sizeof(ImagesSettings),
                              open_images,
                              .place_options = place_options,
                              .queries = &photo_queries,
                              .read_whole = read_whole};
