#include "datasets/tables/table.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "core/base/hash.h"
#include "core/base/random.h"
#include "datasets/common/targets.h"
#include "datasets/tables/cells.h"

bool table_is_missing(const Table *table, const TableColumn *column, const char *text) {
    const MissingWords *given = &table->settings->missing;
    if (!*text || column->is_verbatim)
        return !*text;
    for (int i = 0; i < given->words.count; i++)
        if (strcasecmp(text, given->words.names[i]) == 0)
            return true;
    if (given->is_given)
        return false;
    // Among words, None is one like any other.
    return cell_is_missing(text) ||
           (!table->how.is_former &&
            (column->holds_words ? strcmp(text, "<NA>") == 0 : cell_is_no_number(text)));
}

RowStatus table_read_missing(Table *table, const TableColumn *column, float *value) {
    const char *text = table_cell(table, column)->text;
    *value = NAN;
    if (column->role == COLUMN_WEIGHT)
        return refuse_cell(table, column, ROW_BAD, "the weight is missing");
    if (!column->target || column->target->may_be_missing)
        return ROW_READ;
    table->lacks_target = true;
    refuse("the target is missing");
    if (*text && column->holds_words)
        error_append("; if '%.100s' is a class, list the column in data.categorical", text);
    if (is_target_of(column, TARGET_LABELS) && column->target->names.count == 1 && !column->holds_words)
        error_append("; if the column lists labels, set data.label_separator");
    error_append("%s", target_advice(column->target, true));
    return table_blame(table, column, table->rows.line, ROW_BAD);
}

RowStatus table_blame(const Table *table, const TableColumn *column, int64_t line, RowStatus status) {
    int number = (int)(column - table->columns) + 1;
    if (column->unnamed || column_number(column->name, table->width) == number)
        error_prepend("%s:%" PRId64 ": column %d: ", table->path, line, number);
    else
        error_prepend("%s:%" PRId64 ": column %d (%.100s): ", table->path, line, number, column->name);
    return status;
}

void table_explain_stray_word(const Table *table, const TableColumn *column, const char *word, int64_t line) {
    refuse("'%.100s' is not a number%s", word,
           holds_numbers(column) && column->role != COLUMN_NUMBER ? "" : ", as others here are");
    if (strcmp(word, column->name) == 0)
        error_append("; it looks like a second header, so remove this line");
    else if (!table->header && line == 1)
        error_append("; if this line is a header, set data.header=true");
    else if (is_target_of(column, TARGET_NUMBERS))
        error_append("; to predict classes, set loss: cross_entropy");
    else if (is_target_of(column, TARGET_LABELS))
        error_append(
            "; each label is a column of 0 and 1, unless data.label_separator splits one column into names");
    else if (column->role == COLUMN_TARGET && !column->holds_words)
        error_append("; several columns under cross_entropy hold a fraction for each class, and outputs can "
                     "give each column its own loss");
    else if (column->role == COLUMN_WEIGHT)
        error_append("; a weight is a number from 0 up");
    else if (table->how.known)
        error_append("; correct it, leave it empty, or list it in data.missing");
    else
        error_append("; correct it, list it in data.missing, or list the column in data.categorical%s",
                     column->role == COLUMN_TARGET ? "" : " or data.ignore");
}

static size_t length_without_zero_fraction(const Cell *cell) {
    const char *digits = cell->text + (*cell->text == '-'), *point = digits + strspn(digits, "0123456789");
    const bool is_whole =
        point > digits && (*point == '.' || *point == ',') && !point[1 + strspn(point + 1, "0")];
    return is_whole ? (size_t)(point - cell->text) : (size_t)cell->length;
}

uint64_t table_hash_group(const Table *table) {
    uint64_t group = 0;
    for (int i = 0; i < table->group_count; i++) {
        const Cell *cell = table_cell(table, table->groups[i]);
        ComposedName room;
        const Key name = name_composed((Key){cell->text, length_without_zero_fraction(cell)}, &room);
        group = random_bits(group, hash_of(name.bytes, name.length));
    }
    return group;
}
