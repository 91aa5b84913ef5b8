// The `segmentation` type: photos, each with a mask that gives every pixel a class.
#include <string.h>

#include "datasets/photos/mask_pairs.h"
#include "datasets/photos/photo_queries.h"
#include "datasets/photos/prepared_photos.h"

enum { NO_VALUE = -1, MASK_VALUES = 1 << 16 };

typedef struct {
    const char *masks;
    int size, channels, ignore;
} SegmentationSettings;

static bool read_ignored(const Option *option, Node *node, void *value) {
    *(int *)value = NO_VALUE;
    return node_is_off(node) || read_int(option, node, value);
}

#define MASKS                                                 \
    {                                                         \
        OPTION(SegmentationSettings, masks, read_path), NULL, \
            "the folder of PNG masks, with the photos' stems" \
    }

static const Option options[] = {
    MASKS,
    {OPTION(SegmentationSettings, size, read_int), "128", "the side of the square that photos are resized to",
     .min = 1, .max = 8192},
    {OPTION(SegmentationSettings, channels, read_photo_channels), "3", "3 for colour, or 1 for grey",
     .min = 1, .max = 3, .forms = FORM_INT},
    {OPTION(SegmentationSettings, ignore, read_ignored), "none", "a mask value that counts for nothing",
     .max = MASK_VALUES - 1, .forms = FORM_INT | FORM_OFF},
    {0},
};

static const Option place_options[] = {MASKS, {0}};

typedef struct {
    Source source;
    PreparedPhotos prepared; // its photos are moved up, to be one for each record
    int32_t *classes;        // by mask value; -1 for the one that is ignored
} MaskSource;

// Each mask is read into the second half of its place, and widened from the front.
static bool read_records(const Source *source, Range records, void *const *to) {
    const MaskSource *own = (const MaskSource *)source;
    const InputFile *file = &own->prepared.cached.file;
    const Field *fields = source->schema.fields;
    const int64_t bytes = field_bytes(&fields[0]), pixels = shape_count(fields[1].shape);
    for (int64_t i = 0; i < records.end - records.begin; i++) {
        const int64_t offset = own->prepared.photos[records.begin + i].offset;
        char *mask = to[1] ? (char *)to[1] + i * field_bytes(&fields[1]) : NULL;
        if ((to[0] && !input_read(file, offset + 2 * pixels, (char *)to[0] + i * bytes, bytes)) ||
            (mask && !input_read(file, offset, mask + 2 * pixels, 2 * pixels)))
            return false;
        for (int64_t pixel = 0; mask && pixel < pixels; pixel++) {
            uint16_t value = 0;
            memcpy(&value, mask + 2 * (pixels + pixel), sizeof value);
            memcpy(mask + 4 * pixel, &own->classes[value], sizeof *own->classes);
        }
    }
    return true;
}

static void close_masks(Source *source) {
    prepared_close(&((MaskSource *)source)->prepared.cached);
}

static bool former_digest(const Source *source, uint64_t *digest) {
    bool ok = photos_former_digest(&((const MaskSource *)source)->prepared, digest);
    *digest |= 1;
    return ok;
}

static bool number_classes(Pool *pool, MaskSource *own, const SegmentationSettings *settings) {
    const json_t *values = json_object_get(own->prepared.cached.details, "mask_values");
    Names *classes = &own->source.schema.fields[1].codec.names;
    own->classes = POOL_NEW(pool, int32_t, MASK_VALUES);
    for (size_t i = 0; own->classes && i < json_array_size(values); i++) {
        int value = (uint16_t)json_integer_value(json_array_get(values, i));
        const char *name = pool_format(pool, "%d", value);
        own->classes[value] = value == settings->ignore ? -1 : classes->count;
        if (!name || (value != settings->ignore && !POOL_APPEND(pool, classes->names, classes->count, name)))
            return false;
    }
    return own->classes &&
           (classes->count ||
            refuse("every pixel of the masks in %s has the value of data.ignore", settings->masks)) &&
           (classes->count <= MOST_CONFUSED_CLASSES ||
            refuse("the masks in %s have %s different values, which is past the limit of 1,000 classes; were "
                   "they resized with smoothing?",
                   settings->masks, format_count(classes->count).text));
}

static Source *open_segmentation(Pool *pool, const DataType *type, const SourceRequest *request) {
    (void)type;
    const SegmentationSettings *settings = request->place.options;
    const char *folder = request->place.path;
    const int size = settings->size;
    MaskSource *own = POOL_NEW(pool, MaskSource, 1);
    FoundPhotos files = {0};
    if (!own ||
        (!settings->masks && !refuse("data.masks is missing: the folder with a PNG mask for each photo")) ||
        !photos_find(pool, folder, &files) ||
        !masks_pair_up(pool, folder, settings->masks, &files, request->problems))
        return NULL;
    Source *source = &own->source;
    PreparedPhotos *prepared = &own->prepared;
    bool ok = photos_prepare(pool, folder, &files,
                             (PhotoOptions){{NULL, size, size, settings->channels, DTYPE_U8},
                                            .threads = request->threads,
                                            .masks = settings->masks},
                             request->problems, prepared);
    const Field photo = {.shape = DIMS(1, size, size, settings->channels),
                         .dtype = DTYPE_U8,
                         .origin = folder},
                mask = {.shape = DIMS(1, size, size),
                        .dtype = DTYPE_I32,
                        .origin = settings->masks,
                        .codec.kind = CODEC_CATEGORIES};
    *source = (Source){.name = folder,
                       .schema = schema_of_pair(photo, mask),
                       .read = read_records,
                       .close = close_masks,
                       .digest = prepared->cached.digest | 1,
                       .state = prepared->cached.state,
                       .prepared_bytes = prepared->cached.file.bytes,
                       .former_digest = former_digest};
    for (int i = 0; ok && i < files.count; i++)
        if (prepared->photos[i].offset >= 0)
            prepared->photos[source->count++] = prepared->photos[i];
    if (ok && check_has_samples(source, request->problems) && number_classes(pool, own, settings))
        return source;
    close_masks(source);
    return NULL;
}

const DataType segmentation_data = {"segmentation",
                                    "photos, each with a mask that gives every pixel a class",
                                    options,
                                    sizeof(SegmentationSettings),
                                    open_segmentation,
                                    .place_options = place_options,
                                    .queries = &photo_queries,
                                    .places = PER_PIXEL};
