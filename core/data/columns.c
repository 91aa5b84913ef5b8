#include "core/data/columns.h"

#include <math.h>
#include <string.h>

const char *const column_roles[COLUMN_ROLE_COUNT] = {"ignored", "id",       "target", "weight",
                                                     "number",  "category", "text"};

static json_t *column_to_json(const Column *column) {
    const char *role = column_roles[column->role];
    if (column->role == COLUMN_NUMBER)
        return json_pack("{s:s, s:s, s:f}", "name", column->name, "type", role, "fill", column->fill);
    if (column->role >= COLUMN_CATEGORY)
        return json_pack("{s:s, s:s, s:o}", "name", column->name, "type", role, "categories",
                         names_to_json(&column->categories));
    return json_pack("{s:s, s:s}", "name", column->name, "type", role);
}

json_t *columns_to_json(const Columns *table) {
    json_t *columns = json_array();
    for (int i = 0; i < table->count; i++)
        columns = json_with_item(columns, column_to_json(&table->columns[i]));
    return json_pack("{s:b, s:o, s:o}", "header", table->has_header, "columns", columns, "targets",
                     names_to_json(&table->targets));
}

static bool read_column(Pool *pool, const json_t *from, Column *to) {
    const char *name = json_string_value(json_object_get(from, "name")),
               *role = json_string_value(json_object_get(from, "type"));
    while (role && to->role < COLUMN_ROLE_COUNT && strcmp(role, column_roles[to->role]) != 0)
        to->role++;
    to->fill = (float)json_number_value(json_object_get(from, "fill"));
    if (!name || !role || to->role == COLUMN_ROLE_COUNT || !isfinite(to->fill))
        return refuse_malformed_record();
    to->name = pool_format(pool, "%s", name);
    return to->name && names_from_json(pool, json_object_get(from, "categories"), &to->categories);
}

bool columns_from_json(Pool *pool, const json_t *from, Columns *to) {
    const json_t *columns = json_object_get(from, "columns");
    to->has_header = json_is_true(json_object_get(from, "header"));
    to->count = (int)json_array_size(columns);
    to->columns = POOL_NEW(pool, Column, to->count);
    for (int i = 0; to->columns && i < to->count; i++)
        if (!read_column(pool, json_array_get(columns, (size_t)i), &to->columns[i]))
            return false;
    return to->columns && names_from_json(pool, json_object_get(from, "targets"), &to->targets);
}
