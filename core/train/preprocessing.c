#include "core/train/preprocessing.h"

#include <math.h>
#include <string.h>

#include "core/base/json.h"

const char *const column_roles[COLUMN_ROLE_COUNT] = {"ignored", "id", "target", "number", "category", "text"};
const char *const token_kinds[] = {"word", "char", NULL};

static json_t *normalisation_to_json(const Normalisation *normalisation) {
    json_t *mean = json_array(), *std = json_array();
    for (int i = 0; i < normalisation->count; i++) {
        mean = json_with_item(mean, json_real(normalisation->mean[i]));
        std = json_with_item(std, json_real(normalisation->std[i]));
    }
    return json_pack("{s:o, s:o}", "mean", mean, "std", std);
}

static json_t *column_to_json(const Column *column) {
    const char *role = column_roles[column->role];
    if (column->role == COLUMN_NUMBER)
        return json_pack("{s:s, s:s, s:f}", "name", column->name, "type", role, "fill", column->fill);
    if (column->role >= COLUMN_CATEGORY)
        return json_pack("{s:s, s:s, s:o}", "name", column->name, "type", role, "categories",
                         json_from_names(column->categories.names, column->categories.count));
    return json_pack("{s:s, s:s}", "name", column->name, "type", role);
}

json_t *columns_to_json(const Columns *table) {
    json_t *columns = json_array();
    for (int i = 0; i < table->count; i++)
        columns = json_with_item(columns, column_to_json(&table->columns[i]));
    return json_pack("{s:b, s:o, s:o}", "header", table->has_header, "columns", columns, "targets",
                     json_from_names(table->targets.names, table->targets.count));
}

char *preprocessing_write(Pool *pool, const Preprocessing *preprocessing) {
    const Preprocessing *p = preprocessing;
    json_t *shape = json_array();
    for (int axis = 1; axis < p->shape.rank; axis++)
        shape = json_with_item(shape, json_integer(p->shape.dims[axis]));
    json_t *text = p->vocabulary.count ? json_pack("{s:s, s:b, s:o}", "tokens", token_kinds[p->tokens],
                                                   "predicts_next", p->predicts_tokens, "vocabulary",
                                                   json_from_names(p->vocabulary.names, p->vocabulary.count))
                                       : json_null();
    return json_to_text(
        pool,
        json_pack("{s:o, s:b, s:b, s:o, s:o, s:o, s:o, s:o}", "shape", shape, "bytes", p->from_bytes,
                  "planar", p->from_planar, "classes",
                  json_from_names(p->classes.names, p->predicts_tokens ? 0 : p->classes.count), "inputs",
                  normalisation_to_json(&p->inputs), "targets", normalisation_to_json(&p->targets), "table",
                  p->table.count ? columns_to_json(&p->table) : json_null(), "text", text));
}

static bool malformed(void) {
    return refuse("its record of the preprocessing is malformed");
}

static bool read_normalisation(Pool *pool, const json_t *from, Normalisation *to) {
    const json_t *mean = json_object_get(from, "mean"), *std = json_object_get(from, "std");
    to->count = (int)json_array_size(mean);
    to->mean = POOL_NEW(pool, float, to->count);
    to->std = POOL_NEW(pool, float, to->count);
    if (!to->mean || !to->std)
        return false;
    for (int i = 0; i < to->count; i++) {
        to->mean[i] = (float)json_number_value(json_array_get(mean, (size_t)i));
        to->std[i] = (float)json_number_value(json_array_get(std, (size_t)i));
        if (!isfinite(to->mean[i]) || !isfinite(to->std[i]) || to->std[i] <= 0)
            return malformed();
    }
    return true;
}

static bool read_names(Pool *pool, const json_t *from, Names *to) {
    to->names = json_to_names(pool, from, &to->count);
    return to->names != NULL;
}

static bool read_column(Pool *pool, const json_t *from, Column *to) {
    const char *name = json_string_value(json_object_get(from, "name")),
               *role = json_string_value(json_object_get(from, "type"));
    while (role && to->role < COLUMN_ROLE_COUNT && strcmp(role, column_roles[to->role]) != 0)
        to->role++;
    to->fill = (float)json_number_value(json_object_get(from, "fill"));
    if (!name || !role || to->role == COLUMN_ROLE_COUNT || !isfinite(to->fill))
        return malformed();
    to->name = pool_format(pool, "%s", name);
    return to->name && read_names(pool, json_object_get(from, "categories"), &to->categories);
}

bool columns_from_json(Pool *pool, const json_t *from, Columns *to) {
    const json_t *columns = json_object_get(from, "columns");
    to->has_header = json_is_true(json_object_get(from, "header"));
    to->count = (int)json_array_size(columns);
    to->columns = POOL_NEW(pool, Column, to->count);
    for (int i = 0; to->columns && i < to->count; i++)
        if (!read_column(pool, json_array_get(columns, (size_t)i), &to->columns[i]))
            return false;
    return to->columns && read_names(pool, json_object_get(from, "targets"), &to->targets);
}

static bool read_shape(const json_t *from, Shape *to) {
    if (json_array_size(from) < 1 || json_array_size(from) >= MAX_RANK)
        return malformed();
    *to = (Shape){(int)json_array_size(from) + 1, {1}};
    for (int axis = 1; axis < to->rank; axis++) {
        json_int_t size = json_integer_value(json_array_get(from, (size_t)axis - 1));
        if (size < 1 || size > INT32_MAX)
            return malformed();
        to->dims[axis] = (int)size;
    }
    return shape_check_size(*to);
}

static bool is_consistent(const Preprocessing *p) {
    int channels = p->shape.dims[p->shape.rank - 1];
    return (!p->inputs.count || p->inputs.count == channels) &&
           (p->classes.count > 0) != (p->targets.count > 0) &&
           (!p->vocabulary.count || (p->vocabulary.count > 1 && p->shape.rank == 2 && !p->inputs.count)) &&
           (!p->table.count || (columns_features(&p->table) == (p->vocabulary.count ? 0 : channels) &&
                                p->table.targets.count == max64(p->targets.count, 1)));
}

static bool read_text_part(Pool *pool, const json_t *from, Preprocessing *p) {
    const char *kind = json_string_value(json_object_get(from, "tokens"));
    p->tokens = kind && strcmp(kind, token_kinds[TOKENS_CHAR]) == 0 ? TOKENS_CHAR : TOKENS_WORD;
    p->predicts_tokens = json_is_true(json_object_get(from, "predicts_next"));
    bool ok = read_names(pool, json_object_get(from, "vocabulary"), &p->vocabulary);
    p->classes = p->predicts_tokens ? p->vocabulary : p->classes;
    return ok;
}

static bool read_parts(Pool *pool, const char *text, Preprocessing *p) {
    json_t *root = json_parse(text, strlen(text), 0);
    if (!root)
        return error_last()->kind == ERROR_INPUT && malformed();
    p->from_bytes = json_is_true(json_object_get(root, "bytes"));
    p->from_planar = json_is_true(json_object_get(root, "planar"));
    bool ok = read_shape(json_object_get(root, "shape"), &p->shape) &&
              read_names(pool, json_object_get(root, "classes"), &p->classes) &&
              read_normalisation(pool, json_object_get(root, "inputs"), &p->inputs) &&
              read_normalisation(pool, json_object_get(root, "targets"), &p->targets) &&
              columns_from_json(pool, json_object_get(root, "table"), &p->table) &&
              read_text_part(pool, json_object_get(root, "text"), p);
    json_decref(root);
    return ok;
}

bool preprocessing_read(Pool *pool, const char *text, Preprocessing *preprocessing) {
    return read_parts(pool, text, preprocessing) && (is_consistent(preprocessing) || malformed());
}

// A letter for whether there are weights, and then their preprocessing, if they have any.
char *inheritance_write(Pool *pool, const Inheritance *inheritance) {
    const char *text =
        inheritance->preprocessing.shape.rank ? preprocessing_write(pool, &inheritance->preprocessing) : "";
    return text ? pool_format(pool, "%c%s", inheritance->has_weights ? 'y' : 'n', text) : NULL;
}

bool inheritance_read(Pool *pool, const char *text, Inheritance *inheritance) {
    *inheritance = (Inheritance){text[0] == 'y'};
    return !text[1] || read_parts(pool, text + 1, &inheritance->preprocessing);
}
