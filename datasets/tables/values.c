// From cells to floats. What could be read in two ways is refused, never guessed.
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "core/base/encoding.h"
#include "datasets/common/targets.h"
#include "datasets/tables/cells.h"
#include "datasets/tables/table.h"

static bool holds_numbers(const TableColumn *column) {
    return column->role == COLUMN_NUMBER || column->role == COLUMN_WEIGHT ||
           (column->role == COLUMN_TARGET && !column->holds_words);
}

static bool is_target_of(const TableColumn *column, TargetKind kind) {
    return column->role == COLUMN_TARGET && column->target->kind == kind;
}

static char other_mark(char mark) {
    return mark == '.' ? ',' : '.';
}

static const char *mark_name(char mark) {
    return mark == '.' ? "point" : "comma";
}

static void prove_mark(Table *table, TableColumn *column, const Numeral *numeral) {
    if (table->file) // a row that comes by itself must not make errors of those after it
        column->decimal = numeral->decimal;
    *(numeral->decimal == '.' ? &table->proven_point : &table->proven_comma) = true;
}

void table_study_numbers(Table *table, const Dialect *dialect) {
    char given = "\0.,"[table->settings->decimal];
    for (int i = 0; given && i < table->width; i++)
        table->columns[i].decimal = given;
    table->thousands = (char)(given ? other_mark(given) : 0);
    for (const SampleRow *row = dialect->rows; !given && row < dialect->rows + dialect->row_count; row++)
        for (int i = 0; row->count == table->width && i < row->count; i++) {
            TableColumn *column = &table->columns[i];
            Numeral numeral;
            if (!holds_numbers(column) || !numeral_read(row->cells[i].text, &numeral))
                continue;
            column->has_whole_numbers |= !numeral.decimal && fabs(numeral.value) >= 10;
            if (numeral.grouped && !table->thousands)
                table->thousands = other_mark(numeral.decimal);
            if (numeral.decimal && !numeral.doubtful && !column->decimal)
                prove_mark(table, column, &numeral);
        }
}

// Puts the place of a cell in front of the current error.
static RowStatus blame(const Table *table, const TableColumn *column, int64_t line, RowStatus status) {
    int number = (int)(column - table->columns) + 1;
    if (column->unnamed || column_number(column->name, table->width) == number)
        error_prepend("%s:%" PRId64 ": column %d: ", table->path, line, number);
    else
        error_prepend("%s:%" PRId64 ": column %d (%.100s): ", table->path, line, number, column->name);
    return status;
}

#define refuse_cell(table, column, status, ...) \
    (refuse(__VA_ARGS__), blame(table, column, (table)->rows.line, status))

// Whether the column's other numbers suggest that 1,234 is over a thousand.
static bool seems_larger(const Table *table, const TableColumn *column, double value) {
    const double halfway = sqrt(1000);
    return table->known && column->role == COLUMN_NUMBER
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

// For a number whose mark is not the column's.
static RowStatus settle_mark(Table *table, TableColumn *column, const char *text, Numeral *numeral) {
    if (numeral->doubtful && table->thousands == numeral->decimal) {
        numeral->value = round(1000 * numeral->value);
        return ROW_READ;
    }
    if (numeral->doubtful && (column->decimal || !is_likely_decimal(table, column, numeral)))
        return refuse_cell(table, column, ROW_FAILED,
                           "the %s in '%s' could be a decimal mark or separate thousands; "
                           "set data.decimal to point or comma",
                           mark_name(numeral->decimal), text);
    if (column->decimal)
        return refuse_cell(table, column, ROW_BAD, "'%.100s' has a decimal %s, but %s has a decimal %s", text,
                           mark_name(numeral->decimal),
                           table->settings->decimal ? "data.decimal says that it" : "the rest of the column",
                           mark_name(column->decimal));
    prove_mark(table, column, numeral);
    return ROW_READ;
}

static void explain_stray_word(const Table *table, const TableColumn *column, const char *word,
                               int64_t line) {
    Pool pool = {0};
    const char *name = cell_name(&pool, word);
    refuse("'%.100s' is not a number%s", name ? name : word,
           holds_numbers(column) && column->role != COLUMN_NUMBER ? "" : ", as others here are");
    if (name && strcmp(name, column->name) == 0)
        error_append("; it looks like a second header, so remove this line");
    else if (!table->has_header && line == 1)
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
    else if (table->known)
        error_append("; correct it, or leave it empty");
    else
        error_append("; correct it, or list the column in data.categorical%s",
                     column->role == COLUMN_TARGET ? "" : " or data.ignore");
    pool_free(&pool);
}

static RowStatus read_missing(const Table *table, const TableColumn *column, float *value) {
    *value = NAN;
    if (column->role == COLUMN_WEIGHT || (column->target && !column->target->may_be_missing))
        return refuse_cell(table, column, ROW_BAD, "the %s is missing%s",
                           column->target ? "target" : "weight",
                           column->target ? target_advice(column->target, true) : "");
    return ROW_READ;
}

// An empty list of labels is a sample that has none.
static bool word_is_missing(const TableColumn *column, const Cell *cell) {
    return cell_is_missing(cell->text) && (cell->length || !is_target_of(column, TARGET_LABELS));
}

static RowStatus add_word(Table *table, TableColumn *column, const Cell *cell) {
    Numeral numeral;
    bool is_number = numeral_read(cell->text, &numeral), is_class = column->role == COLUMN_TARGET;
    int count = column->words.count;
    if (cell->length >= LONGEST_NAME / 3)
        return refuse_cell(table, column, ROW_FAILED, "a text of %d bytes is past the limit of %d for a %s",
                           cell->length, LONGEST_NAME / 3 - 1,
                           is_class ? "class" : "category; list the column in data.ignore");
    if (is_class && is_number && column->numeric && !column->declared &&
        numeral.value != floor(numeral.value))
        return refuse_cell(
            table, column, ROW_FAILED,
            "%.100s is a fraction, not a class; to predict numbers, set loss: mse, or for classes, "
            "list the column in data.categorical",
            cell->text);
    if (count == MOST_DISTINCT_TOKENS)
        return refuse_cell(table, column, ROW_FAILED,
                           "it is past the limit of 16,777,216 different lists of labels");
    if (count == MOST_CLASSES && !is_target_of(column, TARGET_LABELS))
        return refuse_cell(table, column, ROW_FAILED, "it is past the limit of 100,000 %s",
                           is_class ? "classes; to predict numbers, set loss: mse"
                                    : "categories, like a name; list it in data.ignore, or make it data.id");
    if (!is_number && !column->first_word_line) {
        column->first_word_line = table->rows.line;
        column->first_word = cell_name(table->pool, cell->text);
        if (!column->first_word)
            return ROW_FAILED;
    }
    return POOL_APPEND(table->pool, column->word_is_number, count, is_number) &&
                   dictionary_add(table->pool, &column->words, cell->text, (size_t)cell->length)
               ? ROW_READ
               : ROW_FAILED;
}

static RowStatus look_up_word(const TableColumn *column, const Cell *cell, float *value) {
    Pool pool = {0};
    const char *name = cell_name(&pool, cell->text);
    *value = name ? (float)name_index_find(column->known_words, name) : 0;
    pool_free(&pool);
    return name ? ROW_READ : ROW_FAILED;
}

static RowStatus read_word(Table *table, TableColumn *column, const Cell *cell, float *value) {
    int number = dictionary_find(&column->words, cell->text, (size_t)cell->length);
    if (number < 0) {
        if (word_is_missing(column, cell))
            return read_missing(table, column, value);
        if (column->known_words)
            return look_up_word(column, cell, value);
        number = column->words.count;
        RowStatus status = add_word(table, column, cell);
        if (status != ROW_READ)
            return status;
    }
    column->present++;
    column->numbers += column->word_is_number[number];
    *value = (float)number;
    return ROW_READ;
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

static RowStatus read_other(Table *table, TableColumn *column, const Cell *cell, float *value) {
    if (cell_is_missing(cell->text))
        return read_missing(table, column, value);
    if (column->role == COLUMN_TARGET && !is_target_of(column, TARGET_NUMBERS) &&
        read_truth(cell->text, value))
        return ROW_READ;
    if (column->role == COLUMN_NUMBER && !column->present && !column->numeric && !column->declared) {
        column->role = COLUMN_CATEGORY; // it had nothing to go by until now
        column->holds_words = true;
        return ROW_READ;
    }
    if (!column->stray_words++) {
        column->first_word_line = table->rows.line;
        column->first_word = cell_name(table->pool, cell->text);
    }
    if (!column->first_word)
        return ROW_FAILED;
    explain_stray_word(table, column, cell->text, table->rows.line);
    return blame(table, column, table->rows.line, ROW_BAD);
}

static inline RowStatus read_number(Table *table, TableColumn *column, const Cell *cell, float *value) {
    Numeral numeral;
    if (!numeral_read(cell->text, &numeral))
        return read_other(table, column, cell, value);
    bool other = (numeral.decimal != 0) & (numeral.decimal != column->decimal); // one branch, rarely taken
    RowStatus status = other ? settle_mark(table, column, cell->text, &numeral) : ROW_READ;
    *value = (float)numeral.value;
    column->present++;
    return status != ROW_READ || isfinite(*value)
               ? status
               : refuse_cell(table, column, ROW_BAD, "%.100s is too large for a 32-bit float", cell->text);
}

// A long text keeps its start, and an empty one is a single unknown token.
static RowStatus read_text_cell(Table *table, TableColumn *column, float *record) {
    const TextSettings *texts = &table->settings->texts;
    Pool pool = {0};
    const char *at = name_to_utf8(&pool, table->rows.cells[column - table->columns].text),
               *end = at ? at + strlen(at) : NULL;
    Key token = {UNKNOWN_TOKEN, strlen(UNKNOWN_TOKEN)};
    int count = 0, number = at ? 0 : -1;
    while (number >= 0 && count < texts->context &&
           (token_next(texts->tokens, &at, end, &token) || count == 0)) {
        number = token_number(table->pool, &column->words, token);
        record[count++] = (float)number;
    }
    column->present += at != NULL && *table->rows.cells[column - table->columns].text;
    table->longest_text = (int)max64(table->longest_text, count);
    while (count < texts->context)
        record[count++] = NAN;
    pool_free(&pool);
    return number >= 0 ? ROW_READ : ROW_FAILED;
}

static RowStatus refuse_width(const Table *table) {
    const Rows *rows = &table->rows;
    refuse("%s:%" PRId64 ": the row has %d cell%s, but the %s has %d; ", table->path, rows->line, rows->count,
           rows->count == 1 ? "" : "s", table->has_header ? "header" : "table", table->width);
    if (rows->count < table->width)
        error_append("column %d (%.100s) is the first that it lacks", rows->count + 1,
                     table->columns[rows->count].name);
    else
        error_append("column %d is one too many. A cell that holds the separator needs quotes",
                     table->width + 1);
    return ROW_BAD;
}

// Takes back what the first `count` cells of a row that is left out added to the counts of numbers.
static void uncount_numbers(Table *table, int count) {
    for (int i = 0; i < count; i++)
        if (holds_numbers(&table->columns[i]) && cell_is_number(table->rows.cells[i].text))
            table->columns[i].present--;
}

static RowStatus check_fractions(const Table *table, const float *record) {
    const float *values = record + table->inputs;
    for (const TargetRequest *target = table->requests->items;
         target < table->requests->items + table->requests->count; values += target++->names.count) {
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
static RowStatus check_targets(const Table *table, float *record) {
    const TableColumn *weight = table->weight_column;
    if (weight && !is_usable_weight(record[weight->slot]))
        return refuse_cell(table, weight, ROW_BAD, "a weight cannot be negative");
    for (int i = 1; i < table->word_target_count; i++) {
        const TableColumn *column = table->word_targets[i];
        if (word_is_missing(column, &table->rows.cells[column - table->columns]) &&
            read_missing(table, column, &record[column->slot]) != ROW_READ)
            return ROW_BAD;
    }
    return check_fractions(table, record);
}

// Words come after all that can be wrong with a row, so that one which is left out brings none of its own.
RowStatus table_read_record(Table *table, float *record) {
    if (table->rows.count != table->width)
        return refuse_width(table);
    const Cell *cells = table->rows.cells;
    TableColumn *columns = table->columns;
    RowStatus status = ROW_READ;
    bool has_categories = false;
    int read = 0;
    for (; status == ROW_READ && read < table->width; read++) {
        if (holds_numbers(&columns[read]))
            status = read_number(table, &columns[read], &cells[read], &record[columns[read].slot]);
        if (columns[read].fed_target)
            record[table->inputs + columns[read].fed_target - 1] = record[columns[read].slot];
        has_categories |= columns[read].role == COLUMN_CATEGORY;
    }
    if (table->requests && status == ROW_READ)
        status = check_targets(table, record);
    for (int i = 0; status == ROW_READ && i < table->word_target_count; i++) {
        TableColumn *target = table->word_targets[i];
        status = read_word(table, target, &cells[target - columns], &record[target->slot]);
    }
    if (status == ROW_BAD)
        uncount_numbers(table, read);
    for (int i = 0; has_categories && status == ROW_READ && i < table->width; i++)
        if (columns[i].role == COLUMN_CATEGORY)
            status = read_word(table, &columns[i], &cells[i], &record[columns[i].slot]);
    return table->text_column && table->requests && status == ROW_READ
               ? read_text_cell(table, table->text_column, record + table->text_column->slot)
               : status;
}

// Classes may well be digits and letters together, so there only a rare word counts as a slip.
static bool has_stray_word(const TableColumn *column) {
    int64_t words = column->present - column->numbers;
    return words > 0 && (column->role == COLUMN_TARGET
                             ? column->numbers >= 20 && (words == 1 || 100 * words < column->numbers)
                             : column->numbers >= words);
}

static bool is_nearly_unique(const TableColumn *column) {
    return column->role == COLUMN_CATEGORY && !column->declared && column->first_word &&
           column->words.count >= 10 && column->words.count > 0.7 * (double)column->present;
}

// Too many to be slips in single rows, like the letters in ticket numbers.
static bool is_mixed(const TableColumn *column) {
    return column->role == COLUMN_NUMBER && !column->declared && column->stray_words >= 10 &&
           4 * column->stray_words > column->present;
}

bool table_judge_words(const Table *table) {
    const TableColumn *end = table->columns + table->width, *first = NULL;
    Suggestion useless = {.given = ""};
    for (const TableColumn *column = table->columns; column < end; column++) {
        bool is_useless = is_nearly_unique(column) || is_mixed(column);
        if (!is_useless && column->holds_words && !column->declared && has_stray_word(column)) {
            explain_stray_word(table, column, column->first_word, column->first_word_line);
            blame(table, column, column->first_word_line, ROW_FAILED);
            return false;
        }
        if (is_useless && !first)
            first = column;
        if (is_useless || column->role == COLUMN_IGNORED)
            suggestion_offer(&useless, column->name);
    }
    if (!first)
        return true;
    if (is_mixed(first))
        refuse("'%.100s' and %s more words lie among %s numbers", first->first_word,
               format_count(first->stray_words - 1).text, format_count(first->present).text);
    else
        refuse("'%.100s' is not a number, and as text the column is nearly unique (%s different in %s cells)",
               first->first_word, format_count(first->words.count).text, format_count(first->present).text);
    error_append(
        "; leave such columns out with data.ignore=\"[%s]\", or list this one in data.id or data.categorical",
        useless.all);
    blame(table, first, first->first_word_line, ROW_FAILED);
    return false;
}
