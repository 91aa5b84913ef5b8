#include "datasets/tables/kinds.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "datasets/tables/cells.h"
#include "datasets/tables/dates.h"

enum { MANY_VALUES = 20 };

const Column *columns_find(const Columns *columns, const char *name) {
    for (int i = 0; columns && i < columns->count; i++)
        if (strcasecmp(columns->columns[i].name, name) == 0)
            return &columns->columns[i];
    return NULL;
}

typedef struct {
    int numbers, dates, quantities, words;
    Quantity first; // the quantities are those with its unit
    double values[MANY_VALUES];
    int value_count; // different ones among the quantities
} Census;

static void count_quantity(Census *census, const Quantity *quantity) {
    int known = 0;
    census->first = census->quantities ? census->first : *quantity;
    if (strcmp(quantity->unit, census->first.unit) != 0) {
        census->words++;
        return;
    }
    census->quantities++;
    while (known < census->value_count && census->values[known] != quantity->numeral.value)
        known++;
    if (known == census->value_count && known < MANY_VALUES)
        census->values[census->value_count++] = quantity->numeral.value;
}

// With `is_plain`, all that is no number is a word.
static Census take_census(const Table *table, const Dialect *dialect, int column, bool is_plain) {
    Census census = {0};
    for (const SampleRow *row = dialect->rows; row < dialect->rows + dialect->row_count; row++) {
        const char *text = row->count == dialect->width ? row->cells[column].text : "";
        Quantity quantity;
        if (is_plain ? cell_is_missing(text) : table_is_missing(table, &table->columns[column], text))
            continue;
        if (cell_is_number(text))
            census.numbers++;
        else if (!is_plain && strpbrk(text, "0123456789") && date_read(text, &(Date){0}))
            census.dates++;
        else if (!is_plain && quantity_read(text, &quantity))
            count_quantity(&census, &quantity);
        else
            census.words++;
    }
    return census;
}

// A few values such as "36 months", or "$5" beside "$10+", make good categories, and other units mixed in
// make no quantity.
static bool has_unit(const Census *census) {
    const int others = census->words + census->dates;
    return census->quantities > 0 && (census->first.is_money || census->quantities >= census->numbers) &&
           ((census->first.is_certain && !others) || census->value_count == MANY_VALUES) &&
           census->quantities + census->numbers > 20 * (others - 1);
}

bool kinds_guess(Table *table, const Dialect *dialect) {
    for (int i = 0; i < table->width; i++) {
        TableColumn *column = &table->columns[i];
        const Column *former = columns_find(table->how.former, column->name);
        const Census census = take_census(
            table, dialect, i, table->how.is_former || (former && former->role == COLUMN_CATEGORY));
        if (has_unit(&census) && !(column->unit = pool_text(table->pool, census.first.unit)))
            return false;
        const int numbers = census.numbers + (column->unit ? census.quantities : 0),
                  others = census.words + census.dates + (column->unit ? 0 : census.quantities);
        column->numeric = numbers > others;
        column->has_dates = census.dates > 4 * (numbers + others - census.dates);
        column->role = column->has_dates ? COLUMN_DATE : numbers < others ? COLUMN_CATEGORY : COLUMN_NUMBER;
    }
    return true;
}

bool name_matches(const char *name, const char *const *patterns, int flags) {
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, flags) == 0)
            return true;
    return false;
}

// Whole numbers that never repeat and, where `rises` is asked for, count up.
static bool names_rows(const Dialect *dialect, int column, bool rises) {
    Numeral numeral, before = {-INFINITY};
    for (const SampleRow *row = dialect->rows; row < dialect->rows + dialect->row_count;
         before = numeral, row++) {
        if (row->count != dialect->width || !numeral_read(row->cells[column].text, &numeral) ||
            numeral.value != floor(numeral.value) || (rises && numeral.value <= before.value))
            return false;
        for (const SampleRow *earlier = dialect->rows; !rises && earlier < row; earlier++)
            if (strcmp(earlier->cells[column].text, row->cells[column].text) == 0)
                return false;
    }
    return dialect->row_count >= MANY_VALUES;
}

static bool is_identifier(const Dialect *dialect, const char *name, int column) {
    static const char *const ids[] = {"id",    "*[_ .-]id", "id[_ .-]*",  "rowid",           "uid",
                                      "index", "idx",       "unnamed: *", "__index_level_*", NULL},
                             *const joined_ids[] = {"*[a-z]I[dD]", NULL},
                             *const counters[] = {"no",         "no.",     "nr", "row",
                                                  "row*number", "serial*", "#",  NULL};
    const bool is_id = name_matches(name, ids, FNM_CASEFOLD) || name_matches(name, joined_ids, 0);
    return (is_id || name_matches(name, counters, FNM_CASEFOLD)) && names_rows(dialect, column, !is_id);
}

bool kinds_leave_out_identifiers(Table *table, const Dialect *dialect) {
    int features = table->settings->text != NULL;
    for (int i = 0; i < table->width; i++)
        features += column_is_feature(table->columns[i].role);
    for (int i = 0; i < table->width && features > 1 && !table->how.is_former; i++) {
        TableColumn *column = &table->columns[i];
        if (column->role != COLUMN_NUMBER || column->declared || !is_identifier(dialect, column->name, i) ||
            columns_find(table->how.former, column->name))
            continue;
        column->role = COLUMN_ID;
        features--;
        if (!notes_add(table->how.origin.notes,
                       "%s: the column '%.100s' only names the rows, so it is no input; data.id or "
                       "data.ignore says so without this note",
                       table->path, column->name))
            return false;
    }
    return true;
}
