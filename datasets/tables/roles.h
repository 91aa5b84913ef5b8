// What each column of a table is for: from the config in the training table, and by name in any other.
#pragma once

#include "datasets/tables/table.h"

// Gives each column its name, role and slot.
bool roles_assign(Table *table, const Dialect *dialect);
