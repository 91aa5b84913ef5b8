// What a training table's columns hold, by their first rows.
#pragma once

#include "datasets/tables/table.h"

// Gives each column the role of a number, a date or a category, and finds its unit.
bool kinds_guess(Table *table, const Dialect *dialect);

// Leaves out, with a note, the columns of numbers that only name the rows.
bool kinds_leave_out_identifiers(Table *table, const Dialect *dialect);

// The column of this name, or NULL.
const Column *columns_find(const Columns *columns, const char *name);

// The patterns end with NULL, and the flags are those of fnmatch.
bool name_matches(const char *name, const char *const *patterns, int flags);
