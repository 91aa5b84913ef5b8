// A table for a terminal, whose columns are as wide as their widest cells.
#pragma once

#include "core/base/pool.h"
#include "core/report/event.h"

typedef struct {
    const char *text;
    int column;
    bool is_figure;
} TextCell;

// A zeroed one is empty. A failed allocation marks it, so that only printing it needs a check.
typedef struct {
    bool has_header; // its first row
    Pool pool;       // also for the texts that callers make
    TextCell *cells;
    int count, column, columns;
    bool broken;
} TextTable;

// Words stand at the left of their cell, and figures at the right. Both are copied, and NULL marks the table.
void text_table_words(TextTable *table, const char *text);
void text_table_figure(TextTable *table, const char *text);
void text_table_end_row(TextTable *table);

// Prints the table to the sink's stream, or marks the sink as broken, and frees it.
void text_table_print(TextTable *table, Sink *sink);
