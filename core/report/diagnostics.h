// Where a model goes wrong, as sections of a page: confusions, ROC and precision-recall curves, and predicted
// against actual numbers.
#pragma once

#include <stdio.h>

#include "core/heads/scores.h"

// `caption` says what was scored. The first few outputs get their sections.
void diagnostics_write(FILE *out, const Heads *heads, const Totals *totals, const char *caption);
