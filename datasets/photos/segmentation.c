// The `segmentation` type: photos, each with a mask that gives every pixel a class.
#include <string.h>

#include "datasets/photos/mask_notes.h"
#include "datasets/photos/mask_pairs.h"
#include "datasets/photos/photo_queries.h"
#include "datasets/photos/photo_source.h"

typedef struct {
    PhotoSettings photos;
    const char *masks;
    ShortText ignore; // a class's name; empty for none
    MaskMeaning mask_classes;
    Unlisted unlisted;
} SegmentationSettings;

static bool read_ignored(const Option *option, Node *node, void *value) {
    ShortText *name = value;
    uint32_t colour = 0;
    int number = 0;
    *name = (ShortText){0};
    if (node_is_off(node))
        return true;
    if (node->kind == NODE_SCALAR && colour_from_name(node->text, &colour))
        *name = colour_name(colour);
    else if (read_int(option, node, &number))
        *name = format_short("%d", number);
    else
        error_advise("; a colour is written as '#ff00ff'");
    return *name->text;
}

#define MASKS \
    { OPTION(SegmentationSettings, masks, read_path), NULL, "the folder of masks, with the photos' stems" }

static const Option options[] = {
    MASKS,
    PHOTO_OPTIONS("128", "N or [H, W]: what photos and masks are stretched to"),
    {OPTION(SegmentationSettings, ignore, read_ignored), "none",
     "a mask value or colour that counts for nothing", .max = UINT16_MAX,
     .forms = FORM_INT | FORM_TEXT | FORM_OFF},
    {OPTION(SegmentationSettings, mask_classes, read_choice), "auto",
     "whether classes are the numbers that masks hold, or how they look",
     CHOICES("auto", "values", "colours")},
    {OPTION(SegmentationSettings, unlisted, read_choice), "error",
     "what becomes of mask values that `classes` lacks", CHOICES("error", "nearest", "ignore")},
    CONVERSION_OPTIONS,
    {0},
};

static const Option place_options[] = {MASKS, {0}};

typedef struct {
    PhotoSource photos;
    Legend legend;
} MaskSource;

// The mask is read into the second half of its place, and widened from the front.
static bool read_mask(const MaskSource *own, const StoredPhoto *photo, int64_t pixels, char *mask) {
    Pool pool = {0};
    int count = 0;
    const LegendEntry *legend = photos_read_legend(&pool, &own->photos.prepared, photo, &count);
    int32_t *classes = legend ? POOL_NEW(&pool, int32_t, count) : NULL;
    const bool ok = classes && input_read(&own->photos.prepared.cached.file, photo->offset, mask + 2 * pixels,
                                          2 * pixels);
    for (int i = 0; ok && i < count; i++)
        classes[i] = legend_class(&own->legend, &legend[i].value);
    for (int64_t pixel = 0; ok && pixel < pixels; pixel++) {
        uint16_t place = 0;
        memcpy(&place, mask + 2 * (pixels + pixel), sizeof place);
        memcpy(mask + 4 * pixel, &classes[min64(place, count - 1)], sizeof *classes);
    }
    pool_free(&pool);
    return ok;
}

static bool read_records(const Source *source, Range records, void *const *to) {
    const MaskSource *own = (const MaskSource *)source;
    const Field *fields = source->schema.fields;
    const int64_t bytes = field_bytes(&fields[0]), pixels = shape_count(fields[1].shape);
    for (int64_t i = 0; i < records.end - records.begin; i++) {
        const StoredPhoto *photo = &own->photos.prepared.photos[records.begin + i];
        if ((to[0] && !input_read(&own->photos.prepared.cached.file, photo->offset + 2 * pixels,
                                  (char *)to[0] + i * bytes, bytes)) ||
            (to[1] && !read_mask(own, photo, pixels, (char *)to[1] + i * field_bytes(&fields[1]))))
            return false;
    }
    return true;
}

static uint64_t digest_with_colours(const MaskSource *own, uint64_t of_values) {
    const uint64_t parts[] = {of_values, photos_legend_digest(&own->photos.prepared)};
    return (own->legend.is_by_value ? of_values : hash_of(parts, sizeof parts)) | 1;
}

static bool former_digest(const Source *source, uint64_t *digest) {
    const MaskSource *own = (const MaskSource *)source;
    bool ok = photos_former_digest(&own->photos.prepared, digest);
    *digest = digest_with_colours(own, *digest);
    return ok;
}

static bool has_greys(const LegendEntry *legend, int count) {
    for (int i = 0; i < count; i++)
        if (legend[i].value.kind == MASK_GREY && legend[i].value.value)
            return true;
    return false;
}

// A preview that has strayed among masks of numbers would otherwise turn them all into colours.
static bool join_legends(MaskSource *own, const MaskRules *rules) {
    int64_t in_colour = 0, in_grey = 0;
    const char *example = NULL;
    bool ok = true;
    for (int file = 0; ok && file < own->photos.prepared.files.count; file++) {
        const StoredPhoto *photo = &own->photos.prepared.photos[file];
        if (photo->offset < 0)
            continue;
        Pool pool = {0};
        int count = 0;
        const LegendEntry *legend = photos_read_legend(&pool, &own->photos.prepared, photo, &count);
        ok = legend != NULL;
        for (int i = 0; ok && i < count; i++)
            ok = legend_add(&own->legend, &legend[i], rules->folder);
        if (ok && !legend_has_colours(legend, count))
            in_grey += has_greys(legend, count);
        else if (ok && !in_colour++)
            example = own->photos.prepared.files.files[file].mask;
        pool_free(&pool);
    }
    return ok &&
           (!in_colour || in_colour >= in_grey || rules->meaning != MASKS_AUTO || rules->listed.count ||
            refuse("most masks in %s are grey, but %s has colours; set data.mask_classes to colours, or to "
                   "values, under which such a mask cannot be used",
                   rules->folder, example));
}

static bool number_classes(MaskSource *own, const SourceRequest *request) {
    const SegmentationSettings *settings = request->place.options;
    const MaskRules rules = {.folder = settings->masks,
                             .meaning = settings->mask_classes,
                             .unlisted = settings->unlisted,
                             .ignored = *settings->ignore.text ? settings->ignore.text : NULL,
                             .listed = request->classes[0],
                             .known = request->known ? &schema_target(request->known, 0)->codec : NULL,
                             .as_released = is_released_run(request)};
    Codec *codec = &own->photos.source.schema.fields[1].codec;
    if (!join_legends(own, &rules) || !legend_classify(&own->legend, &rules, codec) ||
        (!rules.listed.count && !masks_note_strays(&own->legend, &codec->names, rules.folder)))
        return false;
    own->photos.source.digest = digest_with_colours(own, own->photos.prepared.cached.digest);
    return (codec->names.count ||
            refuse("every pixel of the masks in %s has the value of data.ignore%s", rules.folder,
                   rules.unlisted == UNLISTED_IGNORE ? ", or one that data.classes lacks" : "")) &&
           (codec->names.count <= MOST_CONFUSED_CLASSES ||
            refuse(
                "the masks in %s have %s different values, which is past the limit of 1,000 classes; if they "
                "were smoothed, list the real ones in data.classes and set data.unlisted=nearest",
                rules.folder, format_count(codec->names.count).text));
}

static Source *open_segmentation(Pool *pool, const DataType *type, const SourceRequest *request) {
    (void)type;
    const SegmentationSettings *settings = request->place.options;
    const char *folder = request->place.path;
    if (!settings->masks) {
        refuse("data.masks is missing: the folder with a mask for each photo");
        return NULL;
    }
    MaskSource *own = POOL_NEW(pool, MaskSource, 1);
    FoundPhotos files = {0};
    if (!own || !photos_find(pool, folder, &files) ||
        !masks_pair_up(pool, folder, settings->masks, &files, request->problems))
        return NULL;
    Source *source = &own->photos.source;
    PreparedPhotos *prepared = &own->photos.prepared;
    PhotoOptions how = photo_options(request);
    how.keeps_whole = false;
    how.masks = settings->masks;
    how.refuses_colours = settings->mask_classes == MASKS_BY_VALUE;
    how.conversion.resize = RESIZE_STRETCH;
    own->legend.pool = pool;
    bool ok = photos_prepare(pool, folder, &files, how, request->problems, prepared);
    const Field mask = {.shape = DIMS(1, how.crop.height, how.crop.width),
                        .dtype = DTYPE_I32,
                        .origin = settings->masks,
                        .codec.kind = CODEC_CATEGORIES};
    *source = (Source){.name = folder,
                       .schema = schema_of_pair(photo_field(request), mask),
                       .read = read_records,
                       .close = photo_source_close,
                       .name_record = photo_source_name,
                       .state = prepared->cached.state,
                       .prepared_bytes = prepared->cached.file.bytes,
                       .former_digest = former_digest};
    for (int i = 0; ok && i < files.count; i++)
        source->count += prepared->photos[i].offset >= 0;
    ok = ok && check_has_samples(source, request->problems) && number_classes(own, request);
    for (int i = 0, record = 0; ok && i < files.count; i++)
        if (prepared->photos[i].offset >= 0)
            photos_move_up(prepared, i, record++);
    if (ok)
        return source;
    photo_source_close(source);
    return NULL;
}

const DataType segmentation_data = {"segmentation",
                                    "photos, each with a mask that gives every pixel a class",
                                    options,
                                    sizeof(SegmentationSettings),
                                    open_segmentation,
                                    .place_options = place_options,
                                    .queries = &photo_queries,
                                    .places = PER_PIXEL,
                                    .reads_photos = true};
