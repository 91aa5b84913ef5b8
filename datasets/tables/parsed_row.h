// What is kept of a row between the thread that parses it and the one that takes the rows in order.
#pragma once

#include "datasets/tables/calendar.h"

typedef struct {
    int64_t line, empty_rows; // the second as in Table
    float *record;
    const char *problem; // of a bad row, where a draft has kept it

    // A pass sets those that it needs.
    Key id; // the cell
    RowTime time;
    uint64_t group;
    int tokens;
    bool has_group, is_total, is_gap;
} ParsedRow;

// Fills in `row` and its record from the row in hand. The table may be a draft's copy, so whatever it changes
// there must be known to draft.c.
typedef RowStatus RowParser(Table *table, ParsedRow *row);

// One way through a table's rows.
typedef struct {
    RowParser *parse;
    int slots; // in a record
} RowPass;
