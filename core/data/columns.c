#include "core/data/columns.h"

#include <math.h>
#include <string.h>

#include "core/base/json.h"

const char *const column_roles[COLUMN_ROLE_COUNT] = {"ignored", "id",   "target",   "weight",
                                                     "number",  "date", "category", "text"};
const char *const date_orders[] = {"auto", "day_first", "month_first", NULL};

enum { RULES = 2 };

static json_t *column_to_json(const Column *column) {
    const bool has_fill = column->role == COLUMN_NUMBER || column->role == COLUMN_DATE;
    json_t *object =
        json_pack("{s:s, s:s, s:s*, s:s*}", "name", column->name, "type", column_roles[column->role], "unit",
                  column->unit, "date_order", column->date_order ? date_orders[column->date_order] : NULL);
    if (has_fill)
        object = json_with_key(object, "fill", json_real(column->fill));
    if (column->role >= COLUMN_CATEGORY)
        object = json_with_key(object, "categories", names_to_json(&column->categories));
    if (column->is_numbered)
        object = json_with_key(object, "numbered", json_true());
    if (column->marks_missing)
        object = json_with_key(object, "marks_missing", json_true());
    if (column->is_blank)
        object = json_with_key(object, "blank", json_true());
    return column->is_verbatim ? json_with_key(object, "verbatim", json_true()) : object;
}

json_t *columns_to_json(const Columns *table) {
    json_t *columns = json_array();
    for (int i = 0; i < table->count; i++)
        columns = json_with_item(columns, column_to_json(&table->columns[i]));
    return json_pack("{s:b, s:i, s:o, s:o}", "header", table->has_header, "rules",
                     table->is_former ? RULES - 1 : RULES, "columns", columns, "targets",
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
    const char *unit = json_string_value(json_object_get(from, "unit")),
               *order = json_string_value(json_object_get(from, "date_order"));
    for (DateOrder choice = DATES_DAY_FIRST; order && date_orders[choice]; choice++)
        to->date_order = strcmp(order, date_orders[choice]) == 0 ? choice : to->date_order;
    to->is_numbered = to->role == COLUMN_CATEGORY && json_flag_at(from, "numbered");
    to->marks_missing =
        (to->role == COLUMN_NUMBER || to->role == COLUMN_DATE) && json_flag_at(from, "marks_missing");
    to->is_blank = json_flag_at(from, "blank");
    to->is_verbatim = json_flag_at(from, "verbatim");
    to->name = pool_text(pool, name);
    to->unit = unit ? pool_text(pool, unit) : NULL;
    return to->name && (to->unit || !unit) &&
           names_from_json(pool, json_object_get(from, "categories"), &to->categories);
}

bool columns_from_json(Pool *pool, const json_t *from, Columns *to) {
    const json_t *columns = json_object_get(from, "columns");
    to->has_header = json_flag_at(from, "header");
    to->is_former = columns && json_integer_at(from, "rules") < RULES;
    to->count = (int)json_array_size(columns);
    to->columns = POOL_NEW(pool, Column, to->count);
    for (int i = 0; to->columns && i < to->count; i++)
        if (!read_column(pool, json_array_get(columns, (size_t)i), &to->columns[i]))
            return false;
    return to->columns && names_from_json(pool, json_object_get(from, "targets"), &to->targets);
}
