// Reads on for what a table's first rows cannot say: the order of day and month, and the longest text, so
// that short texts cost no more under a large context.
#pragma once

#include "datasets/tables/table.h"

// The table has just been opened with `settings`, and is left so, with what was found.
bool table_look_ahead(Table *table, TableSettings *settings);
