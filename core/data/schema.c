#include "core/data/schema.h"

#include <string.h>

#include "core/base/json.h"

int schema_tokens(const Schema *schema) {
    for (int i = 0; i < schema->inputs; i++)
        if (schema->fields[i].dtype == DTYPE_I32)
            return i;
    return -1;
}

const TokenizerFiles *schema_tokenizer_files(const Schema *schema) {
    const int tokens = schema_tokens(schema);
    return tokens >= 0 && schema->fields[tokens].codec.files.definition ? &schema->fields[tokens].codec.files
                                                                        : NULL;
}

int schema_image(const Schema *schema) {
    for (int i = 0; i < schema->inputs; i++)
        if (schema->fields[i].shape.rank == 4)
            return i;
    return -1;
}

int schema_longest(const Schema *schema) {
    const int tokens = schema_tokens(schema);
    return tokens < 0 ? 0 : schema->fields[tokens].longest;
}

void schema_resize_image(Schema *schema, Shape like) {
    Field *target = &schema->fields[schema->inputs];
    for (int axis = 1; axis <= 2; axis++) {
        schema->fields->shape.dims[axis] = like.dims[axis];
        if (field_has_places(target))
            target->shape.dims[axis] = like.dims[axis];
    }
}

int64_t schema_bytes(const Schema *schema, int fields) {
    int64_t bytes = 0;
    for (int i = 0; i < fields; i++)
        bytes += field_bytes(&schema->fields[i]);
    return bytes;
}

Schema schema_of_pair(Field input, Field target) {
    input.name = SOLE_INPUT;
    target.name = SOLE_TARGET;
    return (Schema){.fields = {input, target}, .inputs = 1, .targets = 1};
}

json_t *shape_to_json(Shape batch) {
    const Shape shape = shape_of_sample(batch);
    json_t *sizes = json_array();
    for (int axis = 0; axis < shape.rank; axis++)
        sizes = json_with_item(sizes, json_integer(shape.dims[axis]));
    return sizes;
}

// A table's inputs have the names of their kinds, unless the record gives others.
static const char *usual_input_name(const Schema *schema, const Field *input) {
    return !schema->table.count ? SOLE_INPUT : input->dtype == DTYPE_I32 ? TABLE_TEXT : TABLE_COLUMNS;
}

static json_t *save_input(const Schema *schema, const Field *input, json_t *object) {
    json_t *shape = json_array();
    for (int axis = 1; axis < input->shape.rank; axis++)
        shape = json_with_item(shape, json_integer(input->shape.dims[axis]));
    object = json_with_key(object, "shape", shape);
    object = json_with_key(object, "bytes", json_boolean(input->dtype == DTYPE_U8));
    object = json_with_key(object, "planar", json_boolean(input->planar));
    if (input->is_whole)
        object = json_with_key(object, "whole", json_true());
    if (strcmp(input->name, usual_input_name(schema, input)) != 0)
        object = json_with_key(object, "input_name", json_string(input->name));
    return codec_save_input(&input->codec, schema_predicts_next(schema), object);
}

static json_t *save_target(const Schema *schema, const Field *target, json_t *object) {
    if (strcmp(target->name, SOLE_TARGET) != 0)
        object = json_with_key(object, "target_name", json_string(target->name));
    if (target->last_weight && *target->last_weight)
        object = json_with_key(object, "last_weight", json_string(target->last_weight));
    if (target->codec.kind == CODEC_NORMALISER &&
        (schema->targets > 1 || target->codec.names.count != schema->table.targets.count))
        object = json_with_key(object, "target_columns", names_to_json(&target->codec.names));
    if (target->dtype == DTYPE_F32 && target->codec.kind == CODEC_CATEGORIES)
        object = json_with_key(object, field_has_boxes(target) ? "boxes" : "fractions", json_true());
    return codec_save_target(&target->codec, object);
}

// The first input and the first target are in the root itself.
char *schema_write(Pool *pool, const Schema *schema) {
    json_t *root = save_input(schema, schema->fields, json_object()), *inputs = json_array(),
           *targets = json_array();
    root = schema->targets ? save_target(schema, schema_target(schema, 0), root) : root;
    root = json_with_key(root, "table", schema->table.count ? columns_to_json(&schema->table) : json_null());
    for (int i = 1; i < schema->inputs; i++)
        inputs = json_with_item(inputs, save_input(schema, &schema->fields[i], json_object()));
    for (int i = 1; i < schema->targets; i++)
        targets = json_with_item(targets, save_target(schema, schema_target(schema, i), json_object()));
    if (schema->inputs > 1)
        root = json_with_key(root, "more_inputs", json_incref(inputs));
    if (schema->targets > 1)
        root = json_with_key(root, "more_targets", json_incref(targets));
    json_decref(inputs);
    json_decref(targets);
    return json_to_text(pool, root);
}

static bool load_shape(const json_t *from, Shape *to) {
    if (json_array_size(from) < 1 || json_array_size(from) >= MAX_RANK)
        return refuse_malformed_record();
    *to = (Shape){.rank = (int)json_array_size(from) + 1, .dims = {1}};
    for (int axis = 1; axis < to->rank; axis++) {
        json_int_t size = json_integer_value(json_array_get(from, (size_t)axis - 1));
        if (size < 1 || size > INT32_MAX)
            return refuse_malformed_record();
        to->dims[axis] = (int)size;
    }
    return shape_check_size(*to);
}

static const char *load_name(Pool *pool, const json_t *object, const char *key, const char *usual) {
    const char *name = json_string_value(json_object_get(object, key));
    return name ? pool_text(pool, name) : usual;
}

static bool load_input(Pool *pool, const json_t *object, Schema *schema, bool *predicts_next) {
    Field *input = &schema->fields[schema->inputs++];
    if (!load_shape(json_object_get(object, "shape"), &input->shape) ||
        !codec_load_input(pool, object, &input->codec, predicts_next))
        return false;
    input->dtype = input->codec.kind == CODEC_TOKENIZER ? DTYPE_I32
                   : json_flag_at(object, "bytes")      ? DTYPE_U8
                                                        : DTYPE_F32;
    input->planar = json_flag_at(object, "planar");
    input->is_whole = json_flag_at(object, "whole");
    input->name = load_name(pool, object, "input_name", usual_input_name(schema, input));
    return input->name != NULL;
}

// A target with neither classes nor a scale is absent.
static bool load_target(Pool *pool, const json_t *object, Schema *schema) {
    Field *target = &schema->fields[schema->inputs + schema->targets];
    Codec *codec = &target->codec;
    const json_t *columns = json_object_get(object, "target_columns");
    if (!codec_load_target(pool, object, codec))
        return false;
    const int width = codec->names.count + codec->scale.count;
    const bool has_boxes = codec->kind == CODEC_CATEGORIES && json_flag_at(object, "boxes"),
               is_class = codec->kind == CODEC_CATEGORIES && !has_boxes && !json_flag_at(object, "fractions");
    schema->targets += width > 0;
    target->dtype = is_class ? DTYPE_I32 : DTYPE_F32;
    target->shape = has_boxes  ? boxes_field(1, NULL).shape
                    : is_class ? (Shape)DIMS(1)
                               : (Shape)DIMS(1, width);
    target->name = load_name(pool, object, "target_name", SOLE_TARGET);
    target->last_weight = load_name(pool, object, "last_weight", "");
    if (codec->kind == CODEC_NORMALISER && !columns)
        codec->names = schema->table.targets;
    return target->name && target->last_weight &&
           (codec->kind != CODEC_NORMALISER || !columns || names_from_json(pool, columns, &codec->names));
}

static bool load_fields(Pool *pool, const json_t *root, Schema *schema) {
    const json_t *inputs = json_object_get(root, "more_inputs"),
                 *targets = json_object_get(root, "more_targets");
    bool predicts_next = false;
    if (json_array_size(inputs) >= MOST_INPUTS || json_array_size(targets) >= MOST_TARGETS)
        return refuse_malformed_record();
    if (!columns_from_json(pool, json_object_get(root, "table"), &schema->table) ||
        !load_input(pool, root, schema, &predicts_next))
        return false;
    for (size_t i = 0; i < json_array_size(inputs); i++)
        if (!load_input(pool, json_array_get(inputs, i), schema, &(bool){0}))
            return false;
    if (predicts_next) {
        Field *target = &schema->fields[schema->inputs + schema->targets++];
        *target = schema->fields[0];
        target->name = SOLE_TARGET;
        return target->dtype == DTYPE_I32 || refuse_malformed_record();
    }
    for (size_t i = 0; i <= json_array_size(targets); i++)
        if (!load_target(pool, i ? json_array_get(targets, i - 1) : root, schema))
            return false;
    return true;
}

static bool load(Pool *pool, const char *text, Schema *schema) {
    *schema = (Schema){0};
    json_t *root = json_parse(text, strlen(text), 0);
    if (!root)
        return error_last()->kind == ERROR_INPUT && refuse_malformed_record();
    bool ok = load_fields(pool, root, schema);
    json_decref(root);
    return ok;
}

static bool input_is_consistent(const Schema *schema, int index) {
    const Field *input = &schema->fields[index];
    const Codec *codec = &input->codec;
    if (input->dtype == DTYPE_I32)
        return index == schema_tokens(schema) && codec->names.count > 1 && input->shape.rank == 2 &&
               !codec->scale.count;
    return (!codec->scale.count || codec->scale.count == field_width(input)) &&
           (!schema->table.count || (index == 0 && columns_features(&schema->table) == field_width(input)));
}

static bool is_consistent(const Schema *schema) {
    bool ok = schema->targets > 0 && (!schema_predicts_next(schema) || schema->inputs == 1) &&
              (!schema->table.count || (schema->table.targets.count > 0 &&
                                        (schema->fields[0].dtype != DTYPE_I32 ||
                                         (schema->inputs == 1 && !columns_features(&schema->table)))));
    for (int i = 0; i < schema->inputs; i++)
        ok = ok && input_is_consistent(schema, i);
    for (int i = 0; i < schema->targets; i++) {
        const Codec *codec = &schema_target(schema, i)->codec;
        ok = ok && (codec->kind == CODEC_NORMALISER
                        ? !codec->names.count || codec->names.count == codec->scale.count
                        : !codec->scale.count);
    }
    return ok;
}

bool schema_read(Pool *pool, const char *text, Schema *schema) {
    return load(pool, text, schema) && (is_consistent(schema) || refuse_malformed_record());
}

// A table's target goes by its column, also where no output has named it.
static const char *full_name(const Schema *schema, const Field *field) {
    return schema->table.targets.count && strcmp(field->name, SOLE_TARGET) == 0
               ? schema->table.targets.names[0]
               : field->name;
}

// Where both have just one input, or just one target, its name does not matter.
const Field *earlier_field(const Schema *earlier, const Schema *schema, int index) {
    const bool is_input = index < schema->inputs;
    const Field *fields = is_input ? earlier->fields : schema_target(earlier, 0);
    const int count = is_input ? earlier->inputs : earlier->targets;
    if (count == 1 && (is_input ? schema->inputs : schema->targets) == 1)
        return fields;
    for (int i = 0; i < count; i++)
        if (strcmp(full_name(earlier, &fields[i]), full_name(schema, &schema->fields[index])) == 0)
            return &fields[i];
    return NULL;
}

// A letter for whether there are weights, and then their schema, if they have one.
char *inheritance_write(Pool *pool, const Inheritance *inheritance) {
    const char *text = inheritance->schema.inputs ? schema_write(pool, &inheritance->schema) : "";
    return text ? pool_format(pool, "%c%s",
                              inheritance->resumes       ? 'r'
                              : inheritance->has_weights ? 'y'
                                                         : 'n',
                              text)
                : NULL;
}

bool inheritance_read(Pool *pool, const char *text, Inheritance *inheritance) {
    *inheritance = (Inheritance){.has_weights = text[0] != 'n', .resumes = text[0] == 'r'};
    return !text[1] || load(pool, text + 1, &inheritance->schema);
}
