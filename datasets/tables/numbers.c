#include "datasets/tables/numbers.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "datasets/tables/cells.h"

static char other_mark(char mark) {
    return mark == '.' ? ',' : '.';
}

static const char *mark_name(char mark) {
    return mark == '.' ? "point" : "comma";
}

static void adopt_mark(Table *table, TableColumn *column, const Numeral *numeral) {
    if (table->file) // a row that comes by itself must not make errors of those after it
        column->decimal = numeral->decimal;
    if (numeral->doubtful && !table->how.is_former)
        return;
    table->proven_point |= numeral->decimal == '.';
    table->proven_comma |= numeral->decimal != '.';
}

// With or without the column's unit.
static bool read_numeral(const TableColumn *column, const char *text, Numeral *numeral) {
    Quantity quantity;
    if (numeral_read(text, numeral))
        return true;
    if (!column->unit || !quantity_read(text, &quantity) || strcmp(quantity.unit, column->unit) != 0)
        return false;
    *numeral = quantity.numeral;
    return true;
}

void numbers_study(Table *table, const Dialect *dialect) {
    static const char marks[] = {[DECIMAL_POINT] = '.', [DECIMAL_COMMA] = ','};
    const char given = marks[table->settings->decimal];
    for (int i = 0; given && i < table->width; i++)
        table->columns[i].decimal = given;
    table->thousands = (char)(given ? other_mark(given) : 0);
    for (const SampleRow *row = dialect->rows; !given && row < dialect->rows + dialect->row_count; row++)
        for (int i = 0; row->count == table->width && i < row->count; i++) {
            TableColumn *column = &table->columns[i];
            Numeral numeral;
            if (!holds_numbers(column) || !read_numeral(column, row->cells[i].text, &numeral))
                continue;
            column->has_whole_numbers |= !numeral.decimal && fabs(numeral.value) >= 10;
            if (numeral.grouped && !table->thousands)
                table->thousands = other_mark(numeral.decimal);
            if (numeral.decimal && !numeral.doubtful && !column->decimal)
                adopt_mark(table, column, &numeral);
        }
}

// Whether the column's other numbers suggest that 1,234 is over a thousand.
static bool seems_larger(const Table *table, const TableColumn *column, double value) {
    const double halfway = sqrt(1000);
    return table->how.known && column->role == COLUMN_NUMBER
               ? fabs((double)column->training_mean) > halfway * fabs(value)
               : column->has_whole_numbers;
}

// Whether the mark in 1,234 or 1.234 can be taken for a decimal one, in a column that has shown no other.
static bool is_likely_decimal(const Table *table, const TableColumn *column, const Numeral *numeral) {
    bool is_point = numeral->decimal == '.';
    if (table->proven_point || table->proven_comma)
        return is_point ? table->proven_point : table->proven_comma;
    return table->rows.separator == ',' ? is_point : !seems_larger(table, column, numeral->value);
}

static RowStatus refuse_doubt(const Table *table, const TableColumn *column, const char *text, int64_t line) {
    refuse("the %s in '%.100s' could be a decimal mark or separate thousands; set data.decimal to point or "
           "comma",
           mark_name(*strpbrk(text, ".,")), text);
    return table_blame(table, column, line, ROW_FAILED);
}

// For a number whose mark is not the column's.
static RowStatus settle_mark(Table *table, TableColumn *column, const char *text, Numeral *numeral) {
    if (numeral->doubtful && table->thousands == numeral->decimal) {
        numeral->value = round(1000 * numeral->value);
        return ROW_READ;
    }
    if (numeral->doubtful && (column->decimal || !is_likely_decimal(table, column, numeral)))
        return refuse_doubt(table, column, text, table->rows.line);
    if (column->guess.text && !column->shows_mark)
        return refuse_doubt(table, column, column->guess.text, column->guess.line);
    if (column->decimal)
        return refuse_cell(table, column, ROW_BAD, "'%.100s' has a decimal %s, but %s has a decimal %s", text,
                           mark_name(numeral->decimal),
                           table->settings->decimal ? "data.decimal says that it" : "the rest of the column",
                           mark_name(column->decimal));
    adopt_mark(table, column, numeral);
    if (!numeral->doubtful || !table->file)
        return ROW_READ;
    column->guess.line = table->rows.line;
    column->guess.text = cell_name(table->pool, text);
    return column->guess.text ? ROW_READ : ROW_FAILED;
}

// A mark is safe once any column has shown it beyond doubt.
bool numbers_check_guesses(const Table *table) {
    const TableColumn *end = table->columns + table->width;
    bool is_shown[UCHAR_MAX + 1] = {['.'] = table->rows.separator == ','};
    for (const TableColumn *column = table->columns; column < end; column++)
        is_shown[(unsigned char)column->decimal] |= column->shows_mark;
    for (const TableColumn *column = table->columns; column < end && !table->how.is_former; column++)
        if (column->guess.text && column->has_whole_numbers && !is_shown[(unsigned char)column->decimal])
            return refuse_doubt(table, column, column->guess.text, column->guess.line) != ROW_FAILED;
    return true;
}

// As pandas, R and spreadsheets save a column of yes and no.
static bool read_truth(const char *text, float *value) {
    static const char *const words[] = {"false", "true", "no", "yes"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0) {
            *value = (float)(i % 2);
            return true;
        }
    return false;
}

// It has had nothing to go by, unless a number has come since the first rows.
static bool may_become_words(const TableColumn *column) {
    return column->role == COLUMN_NUMBER && !column->numeric && !column->declared;
}

static RowStatus read_other(Table *table, TableColumn *column, const char *text, float *value) {
    if (table_is_missing(table, column, text))
        return table_read_missing(table, column, value);
    if (column->role == COLUMN_TARGET && !is_target_of(column, TARGET_NUMBERS) && read_truth(text, value))
        return ROW_READ;
    if (may_become_words(column) && !column->present) {
        column->role = COLUMN_CATEGORY;
        column->holds_words = true;
        return ROW_READ;
    }
    if (!column->stray_words++) {
        column->stray.line = table->rows.line;
        column->stray.text = cell_name(table->pool, text);
    }
    if (!column->stray.text)
        return ROW_FAILED;
    if (column->unit && *column->unit && quantity_read(text, &(Quantity){0}))
        return refuse_cell(table, column, ROW_BAD, "'%.100s' has another unit than the column's, which is %s",
                           text, column->unit);
    table_explain_stray_word(table, column, text, table->rows.line);
    return table_blame(table, column, table->rows.line, ROW_BAD);
}

static bool is_listed_as_missing(const MissingWords *missing, double value) {
    for (int i = 0; i < missing->words.count; i++)
        if (missing->numbers[i] == value)
            return true;
    return false;
}

// 0.57 among percentages or times may be a spreadsheet's own way to say 57% or 13:41.
static bool lacks_needed_unit(const TableColumn *column, const char *text, double value) {
    return value != 0 && *column->unit && strchr("%" CLOCK_UNIT, *column->unit) && cell_is_number(text);
}

static inline RowStatus read_number(Table *table, TableColumn *column, const char *text, float *value) {
    Numeral numeral;
    if (!read_numeral(column, text, &numeral))
        return read_other(table, column, text, value);
    if (is_listed_as_missing(&table->settings->missing, numeral.value))
        return table_read_missing(table, column, value);
    if (column->unit && lacks_needed_unit(column, text, numeral.value))
        return refuse_cell(table, column, ROW_BAD,
                           "'%.100s' lacks the '%s' that the column's other cells have", text, column->unit);
    const bool has_mark = numeral.decimal != 0,
               other = has_mark & (numeral.decimal != column->decimal); // one branch, rarely taken
    const RowStatus status = other ? settle_mark(table, column, text, &numeral) : ROW_READ;
    column->shows_mark |= has_mark & !numeral.doubtful & (status == ROW_READ);
    column->has_whole_numbers |= !has_mark & (fabs(numeral.value) >= 10) & !table->how.is_former;
    *value = (float)numeral.value;
    column->present++;
    return status != ROW_READ || isfinite(*value)
               ? status
               : refuse_cell(table, column, ROW_BAD, "%.100s is too large for a 32-bit float", text);
}

void numbers_uncount(Table *table, int columns) {
    for (TableColumn *column = table->columns; column < table->columns + columns; column++)
        column->present -=
            holds_numbers(column) && read_numeral(column, table_cell(table, column)->text, &(Numeral){0});
}

RowStatus numbers_read(Table *table, float *record) {
    for (int i = 0; i < table->width; i++) {
        TableColumn *column = &table->columns[i];
        if (!holds_numbers(column))
            continue;
        const RowStatus status = read_number(table, column, table->rows.cells[i].text, &record[column->slot]);
        if (status != ROW_READ) {
            numbers_uncount(table, i + 1);
            return status;
        }
        if (column->fed_target)
            record[table->inputs + column->fed_target - 1] = record[column->slot];
    }
    return ROW_READ;
}

// A mark that the draft adopted makes no difference where the column has the same one by now. The first stray
// word is kept with its line, and any may turn a column into words, by a count that the draft lacks.
bool numbers_would_agree(const TableColumn *drafted, const TableColumn *column) {
    return (!drafted->decimal || drafted->decimal == column->decimal) &&
           (!drafted->stray_words || (column->stray_words && !may_become_words(column)));
}
