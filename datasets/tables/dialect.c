#include "datasets/tables/dialect.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "datasets/tables/cells.h"

enum { SAMPLE_ROWS = 1000, MOST_TITLES = 200 };

// The sample as one separator would split it.
typedef struct {
    Dialect dialect;
    SampleRow *rows;
    int count;
    Error error; // what stopped the splitting, if `failed`
    bool failed;
    int first;       // the header, or else the first row of data
    bool named;      // the hints hold names, so there is a header
    int names_found; // in the first row
    int agreeing;    // rows from there on that have its width
    double numbers;  // the share of their cells that are numbers
} Reading;

int column_number(const char *name, int width) {
    long number = strtol(name, NULL, 10);
    return !name[strspn(name, "0123456789")] && number <= width ? (int)number : 0;
}

static bool split_sample(Pool *pool, const Rows *rows, Reading *reading) {
    Rows *copy = &reading->dialect.copy;
    *copy = (Rows){rows->path, .ignores_quotes = rows->ignores_quotes, .lines_read = rows->lines_read};
    rows_set_separator(copy, reading->dialect.separator);
    if (!rows_give(copy, rows->text + rows->begin, rows->end - rows->begin, rows->ended))
        return false;
    RowStatus status = ROW_READ;
    for (int64_t empty_rows = 0;
         reading->count < SAMPLE_ROWS && (status = rows_next_any(copy)) == ROW_READ;) {
        empty_rows += rows_is_empty(copy);
        if (rows_is_empty(copy))
            continue;
        SampleRow row = {pool_copy(pool, copy->cells, (size_t)copy->count * sizeof(Cell)), copy->count,
                         copy->line, empty_rows};
        if (!row.cells || !POOL_APPEND(pool, reading->rows, reading->count, row))
            return false;
    }
    reading->failed = status == ROW_FAILED;
    reading->error = *error_last();
    return !reading->failed || reading->error.kind == ERROR_INPUT;
}

static int count_cells(const SampleRow *row, bool (*counts)(const char *text)) {
    int count = 0;
    for (int i = 0; i < row->count; i++)
        count += counts(row->cells[i].text);
    return count;
}

static bool is_filled(const char *text) {
    return *text;
}

// Titles come first, so of two widths that are as common the later wins.
static int commonest_width(const Reading *reading) {
    int width = 0, most = 0;
    for (int i = reading->count - 1; i >= most; i--) {
        int count = 0;
        for (int j = 0; j <= i && reading->rows[i].count != width; j++)
            count += reading->rows[j].count == reading->rows[i].count;
        width = count > most ? reading->rows[i].count : width;
        most = (int)max64(most, count);
    }
    return width;
}

static bool count_names(const SampleRow *row, const NameIndex *names, int *found) {
    Pool pool = {0};
    bool *seen = POOL_NEW(&pool, bool, names->list.count), ok = seen != NULL;
    for (int i = 0; ok && i < row->count; i++) {
        const char *name = cell_name(&pool, row->cells[i].text);
        int place = name ? name_index_find(names, name) : -1;
        ok = name != NULL;
        if (place >= 0 && !seen[place]) {
            seen[place] = true;
            ++*found;
        }
    }
    pool_free(&pool);
    return ok;
}

// A title may mention a column too, but it is narrower or emptier than the header.
static bool find_named_header(Reading *reading, const NameIndex *names, int width) {
    int64_t best = 0;
    for (int i = 0; names->list.count && i < min64(reading->count, MOST_TITLES); i++) {
        const SampleRow *row = &reading->rows[i];
        int found = 0, filled = count_cells(row, is_filled);
        if (!count_names(row, names, &found))
            return false;
        int64_t score =
            found ? 4 * (int64_t)found + (2 * filled > width) + (2 * filled > width && row->count == width)
                  : 0;
        if (score > best) {
            best = score;
            reading->first = i;
            reading->names_found = found;
        }
        if (found == names->list.count && 2 * filled > width) // the rows after it are data, whatever they say
            break;
    }
    return true;
}

static bool is_title(const SampleRow *row, int width) {
    int filled = count_cells(row, is_filled);
    if (row->count == width)
        return width > 2 && filled == 1 && cell_is_word(row->cells[0].text);
    return 2 * count_cells(row, cell_is_number) < filled && (2 * row->count <= width || row->count <= 2);
}

static bool names_in_hints(Pool *pool, const DialectHints *hints, int width, NameIndex *names) {
    *names = (NameIndex){pool};
    for (int i = 0; hints->header != HEADER_ABSENT && i < hints->names.count; i++)
        if (!column_number(hints->names.names[i], width) && !name_index_merge(names, hints->names.names[i]))
            return false;
    return true;
}

static bool read_with(Pool *pool, const Rows *rows, const DialectHints *hints, Reading *reading) {
    NameIndex names;
    if (!split_sample(pool, rows, reading))
        return false;
    int width = commonest_width(reading);
    while (reading->first < min64(reading->count - 1, MOST_TITLES) &&
           is_title(&reading->rows[reading->first], width))
        reading->first++;
    if (!names_in_hints(pool, hints, width, &names) || !find_named_header(reading, &names, width))
        return false;
    reading->named = names.list.count > 0;
    reading->dialect.width = reading->names_found ? reading->rows[reading->first].count : width;
    for (int i = reading->first; i < reading->count; i++) {
        reading->agreeing += reading->rows[i].count == reading->dialect.width;
        reading->numbers += count_cells(&reading->rows[i], cell_is_number) / (double)reading->rows[i].count;
    }
    return true;
}

// A row that broke a limit counts too, so that its error is the one to be reported.
static bool splits_rows(const Reading *reading) {
    return reading->dialect.width > 1 || (reading->failed && reading->dialect.copy.count > 0);
}

// Beside another separator, a comma is more likely a decimal mark or part of a text. So it wins a tie only
// where nothing splits the rows.
static bool is_better(const Reading *a, const Reading *b) {
    if (a->names_found != b->names_found)
        return a->names_found > b->names_found;
    if (splits_rows(a) != splits_rows(b))
        return splits_rows(a);
    if (a->agreeing != b->agreeing)
        return a->agreeing > b->agreeing;
    if (a->numbers != b->numbers)
        return a->numbers > b->numbers;
    return a->dialect.separator == ',' && !splits_rows(a);
}

// What the first row has above columns of numbers, and whether any of its other cells come again.
typedef struct {
    int words, numbers;
    int counting; // cells that hold their own place, as in the header that pandas gives columns without names
    bool recurs;
} FirstRow;

static FirstRow compare_first_row(const SampleRow *rows, int count) {
    FirstRow first = {0};
    for (int c = 0; c < rows->count; c++) {
        const char *text = rows->cells[c].text;
        int lead = 0;
        bool recurs = false;
        for (const SampleRow *row = rows + 1; row < rows + count; row++)
            if (c < row->count) {
                lead += cell_is_number(row->cells[c].text) - cell_is_word(row->cells[c].text);
                recurs |= strcmp(row->cells[c].text, text) == 0;
            }
        first.words += lead > 0 && cell_is_word(text);
        first.numbers += (lead > 0 || count == 1) && cell_is_number(text);
        first.counting += *text && (c ? column_number(text, c) == c : strcmp(text, "0") == 0);
        first.recurs |= recurs && lead <= 0 && *text;
    }
    return first;
}

// Words above numbers are a header. Without numbers to go by, so are words that never come again.
static bool guess_header(const char *path, const SampleRow *rows, int count, bool unlikely,
                         bool *has_header) {
    FirstRow first = compare_first_row(rows, count);
    *has_header = first.numbers == 0 && (first.words > 0 || (!unlikely && !first.recurs && count > 1));
    const char *doubt = NULL;
    if (count > 1 && first.counting >= 3 && first.counting >= first.numbers)
        doubt = "counts 0, 1, 2, ...";
    if (*has_header && first.recurs)
        doubt = "has a word above numbers, but another that comes again";
    return !doubt || refuse("%s:%" PRId64 ": this row %s, so it could be a header or data; "
                            "set data.header to true or false",
                            path, rows->line, doubt);
}

static bool settle(const char *path, const DialectHints *hints, const Reading *reading, Dialect *dialect) {
    if (reading->failed && (dialect->width <= 1 || (reading->named && !reading->names_found))) {
        *error_last() = reading->error;
        return false;
    }
    if (reading->count == 0)
        return refuse("%s is empty", path);
    const SampleRow *first = &reading->rows[reading->first];
    bool has_header = reading->named || hints->header == HEADER_PRESENT;
    if (!has_header && hints->header == HEADER_AUTO &&
        !guess_header(path, first, reading->count - reading->first, hints->header_unlikely, &has_header))
        return false;
    dialect->header = has_header ? first : NULL;
    dialect->width = has_header ? first->count : dialect->width;
    dialect->rows = first + has_header;
    dialect->rows_before = reading->first + has_header;
    dialect->row_count = reading->count - dialect->rows_before;
    return true;
}

bool dialect_find(Pool *pool, const Rows *rows, const DialectHints *hints, Dialect *dialect) {
    const char given[] = {hints->separator, 0}, *candidates = hints->separator ? given : "\t;|,";
    Reading best = {0};
    bool ok = true;
    for (const char *separator = candidates; ok && *separator; separator++) {
        Reading reading = {{*separator}};
        ok = read_with(pool, rows, hints, &reading);
        if (ok && (separator == candidates || is_better(&reading, &best))) {
            dialect_free(&best.dialect);
            best = reading;
        } else {
            dialect_free(&reading.dialect);
        }
    }
    *dialect = best.dialect;
    return ok && settle(rows->path, hints, &best, dialect);
}

void dialect_free(Dialect *dialect) {
    rows_free(&dialect->copy);
}
