#include "datasets/tables/words.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "datasets/tables/cells.h"
#include "datasets/tables/dates.h"
#include "datasets/tokenizers/subwords.h"

bool word_is_missing(const Table *table, const TableColumn *column) {
    const Cell *cell = table_cell(table, column);
    return table_is_missing(table, column, cell->text) &&
           (cell->length || !is_target_of(column, TARGET_LABELS));
}

static bool is_other_header(const Table *table) {
    for (int i = 0, found = 0; table->header && !table->how.is_former && found == i; i++) {
        if (i == table->width)
            return table->width > 1 && strcmp(table->rows.cells[0].text, table->rows.cells[1].text) != 0;
        for (int k = 0; found == i && k < table->width; k++)
            found += strcmp(table->rows.cells[i].text, table->header[k]) == 0;
    }
    return false;
}

static RowStatus add_word(Table *table, TableColumn *column, Key word) {
    Numeral numeral;
    bool is_number = numeral_read(word.bytes, &numeral), is_class = column->role == COLUMN_TARGET;
    int count = column->words.count;
    if (word.length >= LONGEST_NAME / 3)
        return refuse_cell(table, column, ROW_FAILED, "a text of %zu bytes is past the limit of %d for a %s",
                           word.length, LONGEST_NAME / 3 - 1,
                           is_class ? "class" : "category; list the column in data.ignore");
    if (is_class && is_number && column->numeric && !column->declared &&
        numeral.value != floor(numeral.value))
        return refuse_cell(
            table, column, ROW_FAILED,
            "%.100s is a fraction, not a class; to predict numbers, set loss: mse, or for classes, "
            "list the column in data.categorical",
            word.bytes);
    if (count == MOST_DISTINCT_TOKENS)
        return refuse_cell(table, column, ROW_FAILED, "it is past the limit of 16,777,216 different %s",
                           is_class ? "lists of labels" : "files");
    if (count == MOST_CLASSES && !is_target_of(column, TARGET_LABELS) && (is_class || !table->settings->file))
        return refuse_cell(table, column, ROW_FAILED, "it is past the limit of 100,000 %s",
                           is_class ? "classes; to predict numbers, set loss: mse"
                                    : "categories, like a name; list it in data.ignore, or make it data.id");
    if (!is_number && !column->stray.line) {
        column->stray.line = table->rows.line;
        column->stray.text = cell_name(table->pool, word.bytes);
        if (!column->stray.text)
            return ROW_FAILED;
    }
    return POOL_APPEND(table->pool, column->word_is_number, count, is_number) &&
                   dictionary_add(table->pool, &column->words, word.bytes, word.length)
               ? ROW_READ
               : ROW_FAILED;
}

static RowStatus look_up_word(const Table *table, const TableColumn *column, const Cell *cell, float *value) {
    Pool pool = {0};
    const char *name = cell_name(&pool, cell->text);
    *value = name ? (float)name_index_match(column->known_words, name, table->path) : 0;
    pool_free(&pool);
    return name ? ROW_READ : ROW_FAILED;
}

static RowStatus store_word(TableColumn *column, int number, float *value) {
    column->present++;
    column->numbers += column->word_is_number[number];
    *value = (float)number;
    return ROW_READ;
}

static RowStatus store_new_word(Table *table, TableColumn *column, Key word, float *value) {
    const RowStatus status = add_word(table, column, word);
    return status == ROW_READ ? store_word(column, column->words.count - 1, value) : status;
}

// The key must last as long as the draft.
static bool postpone_word(const Table *table, const TableColumn *column, Key key, float *value) {
    NewWords *list = table->new_words;
    NewWord word = {key, (int)(column - table->columns), table->rows.line};
    word.value = value;
    return POOL_APPEND(table->pool, list->words, list->count, word);
}

RowStatus word_read(Table *table, TableColumn *column, float *value) {
    const Cell *cell = table_cell(table, column);
    const int number = dictionary_find(&column->words, cell->text, (size_t)cell->length);
    if (number >= 0)
        return store_word(column, number, value);
    if (word_is_missing(table, column))
        return table_read_missing(table, column, value);
    if (column->known_words)
        return look_up_word(table, column, cell, value);
    if (is_other_header(table))
        return refuse_cell(table, column, ROW_FAILED,
                           "this row is a second header, with the columns in another order; give "
                           "all parts of the table one order");
    if (table->new_words)
        return postpone_word(table, column, cell_key(cell), value) ? ROW_READ : ROW_FAILED;
    return store_new_word(table, column, cell_key(cell), value);
}

static bool store_token(const Table *table, TableColumn *column, Key token, float *value) {
    const int number = table->new_words ? dictionary_find(&column->words, token.bytes, token.length)
                                        : token_number(table->pool, &column->words, token);
    *value = (float)number;
    if (number >= 0 || !table->new_words)
        return number >= 0;
    token.bytes = pool_copy(table->pool, token.bytes, token.length);
    return token.bytes && postpone_word(table, column, token, value);
}

RowStatus new_word_number(Table *table, const NewWord *word) {
    TableColumn *column = &table->columns[word->column];
    if (column->role == COLUMN_TEXT)
        return store_token(table, column, word->key, word->value) ? ROW_READ : ROW_FAILED;
    const int number = dictionary_find(&column->words, word->key.bytes, word->key.length);
    return number >= 0 ? store_word(column, number, word->value)
                       : store_new_word(table, column, word->key, word->value);
}

static bool encode_cell(const Table *table, const Cell *cell, TokenIds *tokens) {
    return subwords_encode(table->how.subwords, (Slice){cell->text, cell->text + cell->length},
                           table->settings->texts.context, tokens);
}

int tokens_count(const Table *table, const TableColumn *column) {
    const TextSettings *texts = &table->settings->texts;
    const Cell *cell = table_cell(table, column);
    TokenIds tokens;
    if (table->how.subwords)
        return encode_cell(table, cell, &tokens) ? (int)tokens.count : -1;
    const char *at = cell->text;
    int count = 0;
    for (Token token;
         count < texts->context && token_next(texts->tokens, &at, cell->text + cell->length, &token);)
        count++;
    return count;
}

// These two return how many tokens they stored, or -1.
static int store_ids(const Table *table, const Cell *cell, float *to) {
    TokenIds tokens;
    if (!encode_cell(table, cell, &tokens))
        return -1;
    for (int i = 0; i < tokens.count; i++)
        to[i] = (float)tokens.ids[i];
    return (int)tokens.count;
}

// A long text keeps its start, and an empty one is a single unknown token.
static int store_words(const Table *table, const Cell *cell, TableColumn *column, float *to) {
    const TextSettings *texts = &table->settings->texts;
    const char *at = cell->text;
    Token token;
    token.key = (Key){UNKNOWN_TOKEN, strlen(UNKNOWN_TOKEN)};
    int count = 0;
    while (count < texts->context &&
           (token_next(texts->tokens, &at, cell->text + cell->length, &token) || count == 0)) {
        if (!store_token(table, column, token.key, &to[count++]))
            return -1;
    }
    return count;
}

RowStatus tokens_read(Table *table, TableColumn *column, float *tokens) {
    const Cell *cell = table_cell(table, column);
    int count =
        table->how.subwords ? store_ids(table, cell, tokens) : store_words(table, cell, column, tokens);
    if (count < 0)
        return ROW_FAILED;
    column->present += cell->length > 0;
    table->longest_text = (int)max64(table->longest_text, count);
    while (count < table->settings->texts.context)
        tokens[count++] = NAN;
    return ROW_READ;
}

// Classes may well be digits and letters together, so there only a rare word counts as a slip.
static bool has_stray_word(const TableColumn *column) {
    int64_t words = column->present - column->numbers;
    return words > 0 && (column->role == COLUMN_TARGET
                             ? column->numbers >= 20 && (words == 1 || 100 * words < column->numbers)
                             : column->numbers >= words);
}

static bool is_nearly_unique(const TableColumn *column) {
    return column->role == COLUMN_CATEGORY && !column->declared && column->stray.text &&
           column->words.count >= 10 && column->words.count > 0.7 * (double)column->present;
}

// Too many to be slips in single rows, like the letters in ticket numbers.
static bool is_mixed(const TableColumn *column) {
    return column->role == COLUMN_NUMBER && !column->declared && column->stray_words >= 10 &&
           4 * column->stray_words > column->present;
}

// As in 12, 2020-01-31, $1.2M, 1.2K, 1:23.4 or 300 g, but not a code such as 12B.
static bool is_measure(const char *text) {
    Quantity quantity;
    return cell_is_number(text) || date_read(text, &(Date){0}) ||
           (strpbrk(text, "0123456789") && (strchr(text, '$') || strstr(text, "\xe2\x82\xac"))) ||
           (quantity_read(text, &quantity) &&
            (quantity.is_certain || strchr(text, ' ') || !fnmatch("[KkM]", quantity.unit, 0))) ||
           fnmatch("[0-9]*:[0-5][0-9]*", text, 0) == 0;
}

static bool note_measures(const Table *table, const TableColumn *column) {
    enum { MANY = 20, LOOKED_AT = 200 };
    const int count = (int)min64(column->words.count, LOOKED_AT);
    const char *example = NULL, *other = NULL;
    int measures = 0;
    for (int i = 0; column->role == COLUMN_CATEGORY && !column->declared && count >= MANY && i < count; i++) {
        const char *word = column->words.keys[i].bytes;
        const bool is_one = is_measure(word);
        measures += is_one;
        example = is_one ? word : example;
        other = is_one ? other : word;
    }
    return 5 * measures <= 4 * count ||
           notes_add(
               table->how.origin.notes,
               "%s: the column '%.100s' became %s categories, though most look like '%.100s'; %s%.100s%s, "
               "or list the column in data.categorical",
               table->path, column->name, format_count(column->words.count).text, example,
               other ? "list words such as '" : "give all its cells one form", other ? other : "",
               other ? "' in data.missing" : "");
}

bool words_judge(const Table *table) {
    const TableColumn *end = table->columns + table->width, *first = NULL;
    Suggestion useless = {.given = ""};
    for (const TableColumn *column = table->columns; column < end; column++) {
        bool is_useless = is_nearly_unique(column) || is_mixed(column);
        if (!is_useless && column->holds_words && !column->declared && has_stray_word(column)) {
            table_explain_stray_word(table, column, column->stray.text, column->stray.line);
            table_blame(table, column, column->stray.line, ROW_FAILED);
            return false;
        }
        if (!is_useless && !note_measures(table, column))
            return false;
        if (is_useless && !first)
            first = column;
        if (is_useless || column->role == COLUMN_IGNORED)
            suggestion_offer(&useless, column->name);
    }
    if (!first)
        return true;
    if (is_mixed(first))
        refuse("'%.100s' and %s more words lie among %s numbers", first->stray.text,
               format_count(first->stray_words - 1).text, format_count(first->present).text);
    else
        refuse("'%.100s' is not a number, and as text the column is nearly unique (%s different in %s cells)",
               first->stray.text, format_count(first->words.count).text, format_count(first->present).text);
    error_append(
        "; leave such columns out with data.ignore=\"[%s]\", or list this one in data.id or data.categorical",
        useless.all);
    table_blame(table, first, first->stray.line, ROW_FAILED);
    return false;
}
