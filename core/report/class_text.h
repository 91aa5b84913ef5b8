// Each class's scores, as a table for people to read.
#pragma once

#include "core/report/event.h"

// `classes` is the `per_class` or the `precisions` of an `eval` event. NULL prints nothing.
void classes_print(FILE *out, const json_t *classes);
