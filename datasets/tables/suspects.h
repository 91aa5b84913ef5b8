// Inputs that a model should not learn from, though nothing is wrong with their cells.
#pragma once

#include "datasets/tables/prepared_table.h"

// Notes name a column that counts the rows, and one that is a copy of the target.
bool note_suspects(const PreparedTable *table, const char *path);
