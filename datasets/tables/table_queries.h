// Rows to predict, from files or from lines.
#pragma once

#include "datasets/common/data_type.h"

// For a model that takes only a text, a line is just that, with no header before it.
extern const QueryReader table_queries;
