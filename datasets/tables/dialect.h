// Works out from the start of a table what separates its cells, and where its header and data begin.
#pragma once

#include "datasets/common/names.h"
#include "datasets/tables/rows.h"

typedef enum { HEADER_AUTO, HEADER_PRESENT, HEADER_ABSENT } HeaderChoice;

typedef struct {
    char separator; // 0 to find it
    HeaderChoice header;
    Names names;          // that a header would hold; those that can number a column do not count
    bool header_unlikely; // the training table had none
} DialectHints;

typedef struct {
    const Cell *cells;
    int count;
    int64_t line, empty_rows; // that came before it
} SampleRow;

typedef struct {
    char separator;
    int width;
    const SampleRow *header; // NULL where there is none
    const SampleRow *rows;   // the first rows of data
    int row_count;
    int rows_before; // titles and the header; empty rows do not count
    Rows copy;       // holds the text of the cells
} Dialect;

// Looks at the text that waits in `rows`, and leaves it there. It needs dialect_free either way.
bool dialect_find(Pool *pool, const Rows *rows, const DialectHints *hints, Dialect *dialect);
void dialect_free(Dialect *dialect);

// The number from 1 to `width` that the name spells, or 0.
int column_number(const char *name, int width);
