// The `npy` type: inputs, targets and weights as NumPy arrays.
#include <fnmatch.h>
#include <string.h>

#include "datasets/arrays/array_choice.h"
#include "datasets/arrays/npy_queries.h"
#include "datasets/arrays/records.h"
#include "datasets/arrays/units.h"
#include "datasets/common/targets.h"

// Beside an archive, what does not end like a file is the name of an array in it.
static bool read_array(const Option *option, Node *node, const Node *section) {
    const Node *path = node_get(section, "path");
    const char *text = NULL;
    if (!read_text(option, node, (void *)&text))
        return false;
    const bool is_name = path && path->kind == NODE_SCALAR && (is_npz(path->text) || is_followed(section)) &&
                         fnmatch("*.np[yz]", text, FNM_CASEFOLD) != 0;
    return is_name || read_path(option, node, (void *)&text);
}

static bool read_weight(const Option *option, Node *node, void *value) {
    *(const Node **)value = node_is_off(node) ? NULL : node;
    return node_is_off(node) || read_array(option, node, node->parent);
}

static bool read_labels(const Option *option, Node *node, void *value) {
    *(const Node **)value = node;
    if (node->kind != NODE_MAP || node->count == 0)
        return read_array(option, node, node->parent);
    for (int i = 0; i < node->count; i++)
        if (!read_array(option, node->items[i], node->parent))
            return false;
    return true;
}

static bool read_inputs(const Option *option, Node *node, void *value) {
    if (!read_text_list(option, node, value))
        return false;
    for (int i = 0; i < min64(node->count, MOST_INPUTS); i++)
        for (int earlier = 0; earlier < i; earlier++)
            if (strcmp(node->items[i]->text, node->items[earlier]->text) == 0)
                return node_refuse(node->items[i], "'%.100s' is listed twice", node->items[i]->text);
    return (node->count > 0 && node->count <= MOST_INPUTS) ||
           node_refuse(node, "expected 1 to %d arrays", MOST_INPUTS);
}

static const Option options[] = {
    {OPTION(NpySettings, inputs, read_inputs), NULL, "the arrays of an .npz that the model takes",
     .forms = FORM_TEXT | FORM_LIST},
    {OPTION(NpySettings, labels, read_labels), NULL,
     "the array with a label or target for each sample, or a map of several", .forms = FORM_TEXT | FORM_MAP},
    {OPTION(NpySettings, weight, read_weight), NULL, "an array with a weight for each sample's loss",
     .forms = FORM_TEXT | FORM_OFF},
    {OPTION(NpySettings, layout, read_choice), NULL,
     "the order of an image's axes, where the shape leaves doubt", CHOICES("auto", "nchw", "nhwc")},
    {0},
};

static bool shape_input(const NpyShape *array, const NpySettings *npy, Field *input) {
    const char *path = input->origin;
    enum { MOST_COLOURS = 4 };
    int first = (int)array->dims[1], second = (int)array->dims[2], third = (int)array->dims[3];
    if (array->rank <= 2) {
        input->shape = (Shape)DIMS(1, array->rank == 2 ? first : 1);
        return true;
    }
    if (array->rank == 3) {
        input->shape =
            npy->layout == LAYOUT_AUTO ? (Shape)DIMS(1, first, second) : (Shape)DIMS(1, first, second, 1);
        return true;
    }
    if (npy->layout == LAYOUT_AUTO && (first <= MOST_COLOURS) == (third <= MOST_COLOURS))
        return refuse(
            "%s has samples of %dx%dx%d, which could have their channels first or last; set data.layout to "
            "nchw or nhwc",
            path, first, second, third);
    input->planar = npy->layout == LAYOUT_AUTO ? first <= MOST_COLOURS : npy->layout == LAYOUT_NCHW;
    input->shape =
        input->planar ? (Shape)DIMS(1, second, third, first) : (Shape)DIMS(1, first, second, third);
    return true;
}

static bool describe_input(const StoredArray *array, const NpyShape *shape, const NpySettings *npy,
                           Field *input) {
    input->origin = array->file.path;
    input->dtype = npy_holds_bytes(array, shape) ? DTYPE_U8 : DTYPE_F32;
    input->is_whole = input->dtype == DTYPE_F32 && array->type.kind != NUMBER_FLOAT;
    return (!array->is_text || refuse("%s holds text, but inputs must be numbers", input->origin)) &&
           shape_input(shape, npy, input);
}

static bool match_units(Records *records, int place, const NpyShape *shape, const Field *trained) {
    if (!array_divisor(trained, &records->parts->arrays[place], shape, &records->divisors[place]))
        return false;
    if (records->divisors[place] == 1)
        records->source.schema.fields[place].dtype = DTYPE_F32;
    return true;
}

static bool describe_target(const StoredArray *array, const NpyShape *shape, const TargetRequest *request,
                            Field *target) {
    const char *path = array->file.path;
    if (shape->rank > 2)
        return refuse("%s has %d axes; expected one label, or one row of targets, for each sample", path,
                      shape->rank);
    *target = target_field(request, shape->rank == 2 ? (int)shape->dims[1] : 1, path);
    if (!array->is_text || target->dtype == DTYPE_I32)
        return true;
    return request->kind == TARGET_CLASS
               ? refuse("%s has %d texts for each sample, but a class is one", path, field_width(target))
               : refuse("%s holds text, but this loss predicts %s; set loss: cross_entropy", path,
                        request->kind == TARGET_NUMBERS ? "numbers" : "rows of 0 and 1");
}

static bool describe_weight(const StoredArray *array, Field *weight) {
    *weight = (Field){.name = "weight", .shape = DIMS(1), .dtype = DTYPE_F32, .origin = array->file.path};
    return (!array->is_text && array->values == 1) ||
           refuse("%s must have one number for each sample, to be its weight", weight->origin);
}

static bool open_field(Pool *pool, const SourceRequest *request, ArrayPlace from, int place,
                       Records *records) {
    Schema *schema = &records->source.schema;
    Part *part = records->parts;
    StoredArray *array = &part->arrays[place];
    const int target = place - schema->inputs;
    NpyShape shape;
    from.is_transient = request->is_transient;
    if (!array_open(pool, from, array, &shape))
        return false;
    part->count = place ? part->count : shape.dims[0];
    if (shape.dims[0] != part->count)
        return refuse("%s has %s %s, but %s has %s samples", array->file.path,
                      format_count(shape.dims[0]).text,
                      target < 0                 ? "samples"
                      : target < schema->targets ? "labels"
                                                 : "weights",
                      schema->fields->origin, format_count(part->count).text);
    if (target < 0)
        return describe_input(array, &shape, request->place.options, &schema->fields[place]) &&
               (!request->known || match_units(records, place, &shape, &request->known->fields[place]));
    return target < schema->targets
               ? describe_target(array, &shape, &request->targets->items[target], &schema->fields[place])
               : describe_weight(array, &schema->fields[place]);
}

static bool check_layout_applies(const Schema *schema, const NpySettings *npy) {
    bool applies = npy->layout == LAYOUT_AUTO;
    for (int i = 0; i < schema->inputs; i++)
        applies |= schema->fields[i].shape.rank == 4;
    return applies ||
           refuse("%s holds vectors, not images, so data.layout does not apply", schema->fields->origin);
}

static Source *open_arrays(Pool *pool, const DataType *type, const SourceRequest *request) {
    (void)type;
    ArrayPlace places[MOST_FIELDS];
    Records *records = records_new(pool);
    if (!records || !arrays_choose(pool, request, &records->source.schema, places))
        return NULL;
    const Schema *schema = &records->source.schema;
    records->source.name = request->place.path;
    records->part_count = 1;
    bool ok = true;
    for (int i = 0; ok && i < schema_count(schema); i++)
        ok = open_field(pool, request, places[i], i, records);
    return records_finish(records, ok && check_layout_applies(schema, request->place.options), NULL);
}

const DataType npy_data = {"npy",
                           "NumPy arrays: [N, features], [N, time, features] or images",
                           options,
                           sizeof(NpySettings),
                           open_arrays,
                           .place_options = &options[1],
                           .names_targets = true,
                           .names_inputs = true,
                           .queries = &array_queries,
                           .has_rows = true,
                           .can_follow = true};
