// The `detection` type: photos, each with boxes around its objects.
#include <string.h>

#include "core/base/dictionary.h"
#include "core/base/path.h"
#include "datasets/boxes/pairing.h"
#include "datasets/boxes/placing.h"
#include "datasets/photos/photo_queries.h"
#include "datasets/photos/photo_source.h"

typedef struct {
    PhotoSettings photos;
    BoxFiles files;
} DetectionSettings;

static bool read_optional_path(const Option *option, Node *node, void *value) {
    *(const char **)value = NULL;
    return node_is_off(node) || read_path(option, node, value);
}

#define FILES(field, reader) \
    .name = #field, .read = (reader), .offset = offsetof(DetectionSettings, files.field)
// clang-format off
#define BOX_OPTIONS                                                                                          \
    {FILES(boxes, read_path), NULL, "a folder of Pascal VOC or YOLO files, or a COCO file", .required = true}, \
    {FILES(list, read_optional_path), NULL, "a file that names the photos to take, one on each line",        \
     .forms = FORM_TEXT | FORM_OFF},                                                                         \
    {FILES(names, read_optional_path), NULL, "the file with the names of YOLO's classes, if it is not found", \
     .forms = FORM_TEXT | FORM_OFF},                                                                         \
    {FILES(format, read_choice), NULL, "which files count in a folder that has both kinds",                  \
     CHOICES("auto", "voc", "yolo")},                                                                        \
    ENCODING_OPTION(DetectionSettings, files.encoding)
// clang-format on

static const Option options[] = {
    BOX_OPTIONS,
    PHOTO_OPTIONS("512", "N or [H, W]: what photos are stretched to"),
    CONVERSION_OPTIONS,
    {0},
};

static const Option place_options[] = {BOX_OPTIONS, {0}};

typedef struct {
    PhotoSource photos;
    float *boxes;    // [all boxes, BOX_VALUES]
    int64_t *starts; // [records + 1]: each record's first box
} BoxSource;

static bool read_records(const Source *source, Range records, void *const *to) {
    const BoxSource *own = (const BoxSource *)source;
    const int rows = schema_target(&source->schema, 0)->shape.dims[1];
    float *row = to[1];
    for (int64_t record = records.begin; row && record < records.end; record++)
        for (int64_t box = own->starts[record]; box < own->starts[record] + rows; box++, row += BOX_VALUES)
            memcpy(row,
                   box < own->starts[record + 1] ? own->boxes + box * BOX_VALUES
                                                 : (const float[BOX_VALUES]){[BOX_CLASS] = -1},
                   BOX_VALUES * sizeof *row);
    return photo_source_read(source, records, to[0]);
}

typedef struct {
    Pool *pool;
    BoxSource *own;
    Dictionary classes;
    Placing placing;
} Builder;

// The source's own number for a class, or -1.
static int number_class(Builder *builder, const char *label) {
    Dictionary *classes = &builder->classes;
    Names *names = &builder->own->photos.source.schema.fields[1].codec.names;
    const int found = dictionary_find(classes, label, strlen(label));
    if (found >= 0)
        return found;
    if (names->count == MOST_CLASSES) {
        refuse("%s is past the limit of 100,000 classes", builder->own->photos.source.name);
        return -1;
    }
    if (!dictionary_add(builder->pool, classes, label, strlen(label)))
        return -1;
    const char *kept = classes->keys[names->count].bytes;
    return POOL_APPEND(builder->pool, names->names, names->count, kept) ? names->count - 1 : -1;
}

static bool add_record(Builder *builder, int file, const Annotation *annotation) {
    BoxSource *own = builder->own;
    const int64_t record = own->photos.source.count;
    float *row = own->boxes + own->starts[record] * BOX_VALUES;
    for (int i = 0; i < annotation->count; i++, row += BOX_VALUES) {
        const DrawnBox *box = &annotation->boxes[i];
        const int class = number_class(builder, box->label);
        if (class < 0)
            return false;
        row[BOX_LEFT] = (float)box->left;
        row[BOX_TOP] = (float)box->top;
        row[BOX_RIGHT] = (float)box->right;
        row[BOX_BOTTOM] = (float)box->bottom;
        row[BOX_CLASS] = (float)class;
        row[BOX_IS_CROWD] = box->is_crowd;
    }
    own->starts[record + 1] = own->starts[record] + annotation->count;
    photo_source_add(&own->photos, file);
    return true;
}

// With `shapes_only` the photos' sizes are not known, and the boxes serve only for their classes.
static bool add_photo(Builder *builder, const AnnotatedPhotos *annotated, int file, Problems *problems) {
    const PreparedPhotos *prepared = &builder->own->photos.prepared;
    Annotation *annotation = &annotated->annotations[file];
    PhotoFrame frame;
    if (!prepared->photos)
        return add_record(builder, file, annotation);
    if (!photos_read_frame(prepared, &prepared->photos[file], &frame))
        return false;
    return place_boxes(&builder->placing, annotated->photos.files[file].path, frame, annotation)
               ? add_record(builder, file, annotation)
               : problems_add(problems);
}

// A model gets every class that its training files declare. Other data need only have its boxes' classes.
static bool make_records(Pool *pool, BoxSource *own, const SourceRequest *request,
                         const AnnotatedPhotos *annotated) {
    Source *source = &own->photos.source;
    Field *target = &source->schema.fields[1];
    Builder builder = {.pool = pool, .own = own};
    int64_t boxes = 0;
    for (int file = 0; file < annotated->photos.count; file++) {
        boxes += annotated->annotations[file].count;
        target->shape.dims[1] = (int)max64(target->shape.dims[1], annotated->annotations[file].count);
    }
    own->boxes = POOL_NEW(pool, float, (boxes * BOX_VALUES));
    own->starts = POOL_NEW(pool, int64_t, annotated->photos.count + 1);
    bool ok = own->boxes && own->starts;
    for (int i = 0; ok && request->is_training && i < annotated->labels.count; i++)
        ok = number_class(&builder, annotated->labels.names[i]) >= 0;
    for (int file = 0; ok && file < annotated->photos.count; file++)
        ok = !photo_is_usable(&own->photos, file) || add_photo(&builder, annotated, file, request->problems);
    if (!ok || !placing_finish(&builder.placing, target->origin) ||
        !check_has_samples(source, request->problems))
        return false;
    boxes = own->starts[source->count];
    photo_source_seal(&own->photos,
                      digest_of_pair(hash_of(own->starts, (size_t)(source->count + 1) * sizeof *own->starts),
                                     hash_of(own->boxes, (size_t)boxes * BOX_VALUES * sizeof *own->boxes)));
    for (int64_t box = 0; box < boxes; box++)
        if (box_is_object(own->boxes + box * BOX_VALUES))
            return true;
    return refuse("%s has no box around one object in any photo of %s, so there is nothing to %s",
                  target->origin, source->name, request->is_training ? "learn" : "score");
}

// Whether the boxes were given apart from the training data's, and without this key.
static bool inherits(const SourceRequest *request, const char *key) {
    const Node *section = request->place.section ? request->place.section : request->section,
               *boxes = node_get(section, "boxes"), *own = node_get(section, key);
    return !request->is_training && boxes &&
           (!own || (boxes->document->is_argument && !own->document->is_argument));
}

// The training data's list never picks from other data.
static BoxFiles files_of(const SourceRequest *request) {
    const DataPlace *place = &request->place;
    BoxFiles files = ((const DetectionSettings *)place->options)->files;
    files.photos = place->path;
    files.list = place->section && node_get(place->section, "list") ? files.list : NULL;
    files.inherits_names = inherits(request, "names");
    files.inherits_format = inherits(request, "format");
    files.encoding = encoding_at(place, files.encoding);
    return files;
}

static Source *open_detection(Pool *pool, const DataType *type, const SourceRequest *request) {
    (void)type;
    const BoxFiles files = files_of(request);
    BoxSource *own = POOL_NEW(pool, BoxSource, 1);
    if (!own)
        return NULL;
    PhotoOptions how = photo_options(request);
    how.conversion.resize = RESIZE_STRETCH;
    how.keeps_whole = false;
    how.chosen_by = files.list ? files.list : path_is_folder(files.boxes) ? NULL : files.boxes;
    Source *source = &own->photos.source;
    *source = (Source){.name = how.chosen_by ? how.chosen_by : files.photos,
                       .schema = schema_of_pair(photo_field(request), boxes_field(1, files.boxes)),
                       .read = read_records,
                       .close = photo_source_close,
                       .name_record = photo_source_name};
    Pool scratch = {0};
    AnnotatedPhotos annotated;
    const bool ok = boxes_pair_up(pool, &scratch, &files, request->problems, &annotated) &&
                    (request->shapes_only || photos_prepare(pool, files.photos, &annotated.photos, how,
                                                            request->problems, &own->photos.prepared)) &&
                    make_records(pool, own, request, &annotated);
    pool_free(&scratch);
    if (!ok)
        photo_source_close(source);
    return ok ? source : NULL;
}

const DataType detection_data = {"detection",
                                 "photos, with boxes in Pascal VOC, COCO or YOLO files",
                                 options,
                                 sizeof(DetectionSettings),
                                 open_detection,
                                 .place_options = place_options,
                                 .queries = &photo_queries,
                                 .places = PER_BOX,
                                 .reads_photos = true};
