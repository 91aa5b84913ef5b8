// The rows of a series to predict, held until all are there, so that they can be put in order.
#pragma once

#include "datasets/common/queries.h"
#include "datasets/tables/timeline.h"

// Set the timeline of a zeroed one. It always needs held_rows_free.
typedef struct {
    TimelineBuilder timeline;
    Pool pool;
    struct HeldRow *rows;
    int count;
} HeldRows;

// As queries_add.
bool held_rows_add(HeldRows *held, const Queries *queries, const char *name, bool read, Moment moment);

// Adds a query for each row that ends a window or has a problem, in the order of the file.
bool held_rows_answer(HeldRows *held, Queries *queries);

void held_rows_free(HeldRows *held);
