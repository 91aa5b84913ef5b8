// Opens a table in any of its formats, and goes through its rows.
#pragma once

#include "datasets/tables/table.h"

bool table_open(Table *table);

// Opens a table whose rows will come one by one, through rows_give. The line is a header or, where `header`
// comes out NULL, its first row.
bool table_open_line(Table *table, const char *line, int64_t number);

// The same for the header of rows that are converted from another format.
bool table_open_converted_line(Table *table, const char *header);

// Passes over a header that comes again, and over empty rows, which it counts.
RowStatus table_next_row(Table *table);

void table_close(Table *table);
