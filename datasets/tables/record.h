// From the row in hand to its record.
#pragma once

#include "datasets/tables/table.h"

// ROW_BAD leaves the error set.
RowStatus record_read(Table *table, float *record);
