#include "datasets/tables/rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/array.h"
#include "core/base/encoding.h"

enum { PLAIN, BLANK, SEPARATOR, LINE_END };
enum { READ_BYTES = 256 << 10 };

void rows_set_separator(Rows *rows, char separator) {
    memset(rows->kinds, PLAIN, sizeof rows->kinds);
    rows->kinds[' '] = rows->kinds['\t'] = BLANK;
    rows->kinds['\n'] = rows->kinds['\r'] = LINE_END;
    rows->kinds[(uint8_t)separator] = SEPARATOR;
    rows->separator = separator;
}

void rows_follow_rules(Rows *rows, const Rows *model) {
    rows->path = model->path;
    rows->ignores_quotes = model->ignores_quotes;
    rows->exact_column = model->exact_column;
    rows_set_separator(rows, model->separator);
}

// Moves the waiting text to the front. A line end always follows it, so that no loop needs to check a bound.
static bool make_room(Rows *rows, int64_t bytes) {
    if (rows->begin)
        memmove(rows->text, rows->text + rows->begin, (size_t)(rows->end - rows->begin));
    rows->end -= rows->begin;
    rows->begin = 0;
    if (bytes >= rows->capacity && !ARRAY_RESIZE(rows->text, bytes + 1))
        return fail("out of memory while reading %s", rows->path);
    rows->capacity = max64(rows->capacity, bytes + 1);
    return true;
}

bool rows_fill(Rows *rows, int64_t bytes) {
    if (!make_room(rows, bytes + LONGEST_CHARACTER))
        return false;
    for (int64_t got = 0; !rows->ended && rows->end < bytes; rows->end += got) {
        if (!text_file_read(rows->file, rows->text + rows->end, bytes + LONGEST_CHARACTER - rows->end, &got))
            return false;
        rows->ended = got == 0;
    }
    rows->text[rows->end] = '\n';
    return true;
}

bool rows_append(Rows *rows, const char *text, int64_t bytes, bool ended) {
    if (!make_room(rows, rows->end - rows->begin + bytes))
        return false;
    memcpy(rows->text + rows->end, text, (size_t)bytes);
    rows->text[rows->end += bytes] = '\n';
    rows->ended = ended;
    rows->has_whole_line_ends = true;
    return true;
}

bool rows_give(Rows *rows, const char *text, int64_t bytes, bool ended) {
    rows->begin = rows->end = 0;
    const bool ok = rows_append(rows, text, bytes, ended);
    rows->has_whole_line_ends = false;
    return ok;
}

static bool grow_cells(Rows *rows) {
    if (rows->count == MOST_COLUMNS)
        return refuse("%s:%" PRId64 ": the row is past the limit of 100,000 columns", rows->path, rows->line);
    int capacity = (int)clamp64((int64_t)2 * rows->count, 64, MOST_COLUMNS);
    if (!ARRAY_RESIZE(rows->cells, capacity))
        return fail("out of memory while reading %s", rows->path);
    rows->cell_capacity = capacity;
    return true;
}

static RowStatus refuse_next_cell(const Rows *rows, const char *problem) {
    refuse("%s:%" PRId64 ": column %d %s", rows->path, rows->line, rows->count + 1, problem);
    return ROW_FAILED;
}

static inline char *skip_blanks(const Rows *rows, char *at) {
    while (rows->kinds[(uint8_t)*at] == BLANK)
        at++;
    return at;
}

// The quote that closes a cell whose text starts at `at`, or `end`.
static char *closing_quote(char *at, char *end) {
    for (; (at = memchr(at, '"', (size_t)(end - at))); at += 2)
        if (at[1] != '"')
            return at;
    return end;
}

// Finds the cells of the next row and changes nothing, so it can start again when more text has come.
// ROW_END means that the text ended first.
static RowStatus find_cells(Rows *rows, char **row_end) {
    char *at = rows->text + rows->begin, *end = rows->text + rows->end;
    for (rows->count = 0;; at++) {
        while (rows->separator == ' ' && *at == ' ') // a run of spaces is one separator
            at++;
        char *const first = at;
        char *start = at = skip_blanks(rows, at),
             *stop = *at == '"' && !rows->ignores_quotes ? closing_quote(at + 1, end) : NULL;
        if (stop && (stop - start > LONGEST_FIELD + 1 || (stop == end && rows->ended)))
            return refuse_next_cell(rows,
                                    stop - start > LONGEST_FIELD
                                        ? "is past the limit of 1 MB a field; is its closing quote missing?"
                                        : "opens a quote that is never closed" QUOTE_ADVICE);
        at = stop == end ? end : stop ? skip_blanks(rows, stop + 1) : at;
        bool quoted = stop && rows->kinds[(uint8_t)*at] >= SEPARATOR; // "Big" Joe is plain text
        if (!quoted) {
            for (at = start; rows->kinds[(uint8_t)*at] < SEPARATOR;)
                at++;
            const bool is_exact = rows->count + 1 == rows->exact_column;
            start = is_exact ? first : start;
            for (stop = at; !is_exact && stop > start && rows->kinds[(uint8_t)stop[-1]] == BLANK;)
                stop--;
            if (at - start > LONGEST_FIELD)
                return refuse_next_cell(rows, "is past the limit of 1 MB a field");
        }
        if (at + 1 >= end && !rows->ended && (at >= end || (*at == '\r' && !rows->has_whole_line_ends)))
            return ROW_END;
        if (rows->count == rows->cell_capacity && !grow_cells(rows))
            return ROW_FAILED;
        rows->cells[rows->count++] = (Cell){start + quoted, (int)(stop - start - quoted), quoted};
        if (*at != rows->separator) {
            *row_end = at + (at[0] == '\r' && at[1] == '\n');
            return ROW_READ;
        }
    }
}

// Doubled quotes become one, and every line end a newline.
static void unquote(Rows *rows, Cell *cell) {
    char *to = cell->text;
    for (const char *from = cell->text, *end = from + cell->length; from < end; from++) {
        from += *from == '"' || (from[0] == '\r' && from[1] == '\n');
        *to = (char)(*from == '\r' ? '\n' : *from);
        rows->lines_read += *to == '\n';
        to += to > cell->text || (*to != ' ' && *to != '\t');
    }
    while (to > cell->text && (to[-1] == ' ' || to[-1] == '\t'))
        to--;
    cell->length = (int)(to - cell->text);
}

static void unquote_exactly(Rows *rows, Cell *cell) {
    char *to = cell->text;
    for (const char *from = cell->text, *end = from + cell->length; from < end; from++) {
        from += *from == '"';
        rows->lines_read += *from == '\n' || (*from == '\r' && from[1] != '\n');
        *to++ = *from;
    }
    cell->length = (int)(to - cell->text);
}

RowStatus rows_next_any(Rows *rows) {
    char *row_end = NULL;
    rows->line = rows->lines_read + 1;
    for (;;) {
        if (rows->ended && rows->begin >= rows->end)
            return ROW_END;
        RowStatus status = find_cells(rows, &row_end);
        if (status == ROW_READ)
            break;
        if (status == ROW_FAILED || !rows->file)
            return status;
        if (!rows_fill(rows, max64(READ_BYTES, 2 * (rows->end - rows->begin))))
            return ROW_FAILED;
    }
    rows->begin = min64(row_end + 1 - rows->text, rows->end);
    rows->lines_read++;
    if (rows->separator == ' ' && rows->count > 1 && !rows->cells[rows->count - 1].length &&
        !rows->cells[rows->count - 1].quoted)
        rows->count--;
    for (Cell *cell = rows->cells; cell < rows->cells + rows->count; cell++) {
        if (cell->quoted)
            (cell - rows->cells + 1 == rows->exact_column ? unquote_exactly : unquote)(rows, cell);
        cell->text[cell->length] = '\0';
    }
    return ROW_READ;
}

bool rows_is_empty(const Rows *rows) {
    const char end_of_file = 0x1a; // from DOS
    for (int i = 0; i < rows->count; i++)
        if (rows->cells[i].length > (*rows->cells[i].text == end_of_file))
            return false;
    return true;
}

RowStatus rows_next(Rows *rows) {
    RowStatus status = ROW_READ;
    do
        status = rows_next_any(rows);
    while (status == ROW_READ && rows_is_empty(rows));
    return status;
}

void rows_free(Rows *rows) {
    free(rows->text);
    free(rows->cells);
    *rows = (Rows){0};
}
