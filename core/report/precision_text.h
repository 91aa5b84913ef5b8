// A detector's average precision for each class, for people to read.
#pragma once

#include "core/report/event.h"

// `classes` lists objects with a `label`, its true `boxes`, and where there are any, `ap` and `ap50`.
void precisions_print(FILE *out, const json_t *classes);
