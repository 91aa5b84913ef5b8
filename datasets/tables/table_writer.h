// Writes a table into its entry of the cache: the records, a series' timeline, the rows' tags, and the
// details that describe the columns.
#pragma once

#include "datasets/cache/prepared.h"
#include "datasets/tables/table.h"

// Unless it `skips` bad rows, the first ones end the work early.
bool table_write(const TableRequest *how, bool skips, Preparation *out);
