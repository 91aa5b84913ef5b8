// Rows to predict, from files or from lines.
#pragma once

#include "datasets/data_type.h"

extern const Asker table_asker;
