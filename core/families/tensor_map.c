#include "core/families/tensor_map.h"

#include <string.h>

#include "core/base/text.h"

bool name_has_ending(const char *name, const char *ending) {
    const size_t length = strlen(name), own = strlen(ending);
    return ends_with(name, ending) && (length == own || name[length - own - 1] == '.');
}

static bool share_rows(const Architecture *architecture, const Parameter *parameter, int rows,
                       TensorMap *map) {
    int64_t all = 0;
    for (int i = 0; i < map->count; all += map->parts[i++].rows) {
        map->parts[i].rows = 1;
        if (map->rule->shares &&
            !architecture_number(architecture, map->rule->shares->items[i], &map->parts[i].rows))
            return false;
    }
    if (rows % max64(all, 1))
        return refuse("the family's rule cannot share the %d rows of '%s' among its parts", rows,
                      parameter->name);
    for (int i = 0; i < map->count; i++)
        map->parts[i].rows *= (int)(rows / max64(all, 1));
    return true;
}

static void shape_part(const TensorRule *rule, Shape shape, TensorPart *part) {
    shape.dims[0] = part->rows;
    part->count = shape_count(shape);
    while (part->rank < rule->leading_axes)
        part->dims[part->rank++] = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        part->dims[part->rank++] = shape.dims[rule->transpose ? 1 - axis : axis];
}

bool tensor_map(Pool *pool, const Architecture *architecture, const Parameter *parameter, TensorMap *map) {
    static const TensorRule as_it_is;
    const Node *rules = architecture->family.tensors;
    const Shape shape = shape_in_pytorch(parameter->tensor->shape);
    int index = 0;
    while (index < rules->count && !name_has_ending(parameter->name, rules->items[index]->key))
        index++;
    const TensorRule *rule = index < rules->count ? &architecture->family.rule_of[index] : &as_it_is;
    const char *ending = index < rules->count ? rules->items[index]->key : "";
    const int stem = (int)(strlen(parameter->name) - strlen(ending));
    *map = (TensorMap){.rule = rule, .count = rule->from ? rule->from->count : 1};
    if (map->count > MOST_TENSOR_PARTS || ((rule->transpose || rule->resample) && shape.rank != 2))
        return node_refuse(rules->items[index], "does not suit '%s', which is %s", parameter->name,
                           format_shape(shape).text);
    if (!share_rows(architecture, parameter, shape.dims[0], map))
        return false;
    for (TensorPart *part = map->parts; part < map->parts + map->count; part++) {
        shape_part(rule, shape, part);
        part->first = part == map->parts ? 0 : part[-1].first + part[-1].count;
        part->name = pool_format(pool, "%.*s%s", stem, parameter->name,
                                 rule->from ? rule->from->items[part - map->parts]->text : ending);
        part->former_name =
            rule->formerly ? pool_format(pool, "%.*s%s", stem, parameter->name, rule->formerly) : NULL;
        if (!part->name || (rule->formerly && !part->former_name))
            return false;
    }
    return true;
}

void transpose_floats(const float *from, int64_t rows, int64_t columns, float *to) {
    enum { BAND = 16 }; // rows that are read side by side, so that each line of `to` is written once
    for (int64_t first = 0; first < rows; first += BAND)
        for (int64_t column = 0; column < columns; column++)
            for (int64_t row = first; row < min64(first + BAND, rows); row++)
                to[column * rows + row] = from[row * columns + column];
}

bool is_in_head(const Architecture *architecture, const Parameter *parameter) {
    return architecture->task->head && name_is_under(parameter->name, architecture->task->head);
}

void convert_head_units(const Parameter *parameter, const Normalisation *units, bool to_file, float *values) {
    const int64_t width = tensor_count(parameter->tensor) / units->count;
    for (int row = 0; row < units->count; row++) {
        const double mean = parameter->tensor->shape.rank == 1 ? units->mean[row] : 0, std = units->std[row];
        for (float *value = values + row * width; value < values + (row + 1) * width; value++)
            *value = (float)(to_file ? *value * std + mean : (*value - mean) / std);
    }
}

bool can_convert_head_units(const Architecture *architecture, const Model *model) {
    for (const Parameter *own = model->parameters; own < model->parameters + model->parameter_count; own++)
        if (is_in_head(architecture, own) && own->tensor->shape.rank == 1)
            return true;
    return false;
}
