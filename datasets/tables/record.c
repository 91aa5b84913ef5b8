#include "datasets/tables/record.h"

#include <inttypes.h>

#include "datasets/common/targets.h"
#include "datasets/tables/calendar.h"
#include "datasets/tables/numbers.h"
#include "datasets/tables/words.h"

static RowStatus refuse_width(const Table *table) {
    const Rows *rows = &table->rows;
    refuse("%s:%" PRId64 ": the row has %d cell%s, but the %s has %d; ", table->path, rows->line, rows->count,
           plural(rows->count), table->header ? "header" : "table", table->width);
    if (rows->count < table->width)
        error_append("column %d (%.100s) is the first that it lacks", rows->count + 1,
                     table->columns[rows->count].name);
    else
        error_append("column %d is one too many. A cell that holds the separator needs quotes",
                     table->width + 1);
    if (rows->lines_read > rows->line)
        error_append(QUOTE_ADVICE);
    return ROW_BAD;
}

static RowStatus check_fractions(const Table *table, const float *record) {
    const float *values = record + table->inputs;
    for (const TargetRequest *target = table->how.requests->items;
         target < table->how.requests->items + table->how.requests->count; values += target++->names.count) {
        if (target->kind == TARGET_NUMBERS || is_one_class(target, target->names.count) ||
            lists_labels(table->settings, target))
            continue;
        const ShortText problem = target_row_problem(target, values, target->names.count);
        if (*problem.text) {
            refuse("%s:%" PRId64 ": the row %s%s", table->path, table->rows.line, problem.text,
                   target_advice(target, false));
            return ROW_BAD;
        }
    }
    return ROW_READ;
}

// All that can be wrong with a row once its numbers are read.
static RowStatus check_targets(Table *table, float *record) {
    const TableColumn *weight = table->weight_column;
    if (weight && !is_usable_weight(record[weight->slot]))
        return refuse_cell(table, weight, ROW_BAD, "a weight cannot be negative");
    for (int i = 1; i < table->word_target_count; i++) {
        const TableColumn *column = table->word_targets[i];
        if (word_is_missing(table, column) &&
            table_read_missing(table, column, &record[column->slot]) != ROW_READ)
            return ROW_BAD;
    }
    return check_fractions(table, record);
}

// Words come after all that can be wrong with a row, so that one which is left out brings none of its own.
RowStatus record_read(Table *table, float *record) {
    TableColumn *const end = table->columns + table->width;
    table->lacks_target = false;
    if (table->rows.count != table->width)
        return refuse_width(table);
    RowStatus status = numbers_read(table, record);
    if (status != ROW_READ)
        return status;
    bool has_categories = false;
    for (TableColumn *column = table->columns; status == ROW_READ && column < end; column++) {
        has_categories |= column->role == COLUMN_CATEGORY;
        if (column->role == COLUMN_DATE)
            status = calendar_read_features(table, column, &record[column->slot]);
    }
    if (table->how.requests && status == ROW_READ)
        status = check_targets(table, record);
    for (int i = 0; status == ROW_READ && i < table->word_target_count; i++)
        status = word_read(table, table->word_targets[i], &record[table->word_targets[i]->slot]);
    if (status == ROW_BAD)
        numbers_uncount(table, table->width);
    for (TableColumn *column = table->columns; has_categories && status == ROW_READ && column < end; column++)
        if (column->role == COLUMN_CATEGORY)
            status = word_read(table, column, &record[column->slot]);
    return table->text_column && table->how.requests && status == ROW_READ
               ? tokens_read(table, table->text_column, record + table->text_column->slot)
               : status;
}
