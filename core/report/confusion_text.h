// A confusion matrix for people to read.
#pragma once

#include "core/report/event.h"

// counts[actual][predicted] as a matrix or, where that would be too wide, the commonest confusions.
void confusion_print(FILE *out, const json_t *names, const json_t *counts);
