// Rows to predict, from files or from lines.
#pragma once

#include "datasets/data_type.h"

extern const Asker table_asker;

// For a column of texts. A line is then just a text, with no header before it.
extern const Asker table_text_asker;
