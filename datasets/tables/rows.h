// Splits delimited text into rows of cells: quotes, any line end, spaces around cells, empty rows.
#pragma once

#include "datasets/cache/text_file.h"

#define QUOTE_ADVICE "; if quotation marks are ordinary characters here, set data.quote=none"

enum { LONGEST_FIELD = 1 << 20, MOST_COLUMNS = 100000 };

typedef struct {
    char *text; // followed by a NUL
    int length;
    bool quoted;
} Cell;

typedef enum {
    ROW_READ,
    ROW_BAD, // with the error set; the next row can still be read
    ROW_END,
    ROW_FAILED,
} RowStatus;

// Set the first two fields of a zeroed one. It always needs rows_free.
typedef struct {
    const char *path;
    TextFile *file; // NULL where rows_give or rows_append supplies the text

    char *text; // what has not been split yet lies in [begin, end)
    int64_t begin, end, capacity;
    bool ended;               // no more text will come
    bool has_whole_line_ends; // a CR at its end is not half of a CRLF
    char separator;
    bool ignores_quotes;
    int exact_column;   // from 1: its cells keep their blanks and line ends as they are; 0 for none
    uint8_t kinds[256]; // what each byte means

    int64_t line, lines_read; // where the row in hand starts, and where it ends
    Cell *cells;              // they last until the next row
    int count, cell_capacity;
} Rows;

void rows_set_separator(Rows *rows, char separator);

// Makes it split text the way that `model` does.
void rows_follow_rules(Rows *rows, const Rows *model);

// Reads on until `bytes` are waiting, or the file has ended.
bool rows_fill(Rows *rows, int64_t bytes);

// Replaces the waiting text with a copy of this.
bool rows_give(Rows *rows, const char *text, int64_t bytes, bool ended);

// Adds a copy of this to the waiting text. It must not end in the middle of a CRLF.
bool rows_append(Rows *rows, const char *text, int64_t bytes, bool ended);

// The next row that is not empty. Text that rows_give left open ends with its last whole row.
RowStatus rows_next(Rows *rows);

// The same, but a row of empty cells counts too.
RowStatus rows_next_any(Rows *rows);

// Whether the row in hand has only empty cells.
bool rows_is_empty(const Rows *rows);

void rows_free(Rows *rows);
