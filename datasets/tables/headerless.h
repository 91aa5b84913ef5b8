// A table without names of its own has the training table's columns, perhaps less the weights or the targets.
#pragma once

#include "datasets/tables/table.h"

// Names the columns by the layout that fits the first rows, and refuses where two would give other inputs.
bool headerless_name_columns(Table *table, const Dialect *dialect);
