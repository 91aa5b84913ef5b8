// A confusion matrix on a page, in the form that suits its size.
#pragma once

#include <stdio.h>

#include "core/base/common.h"

typedef struct {
    const char *const *classes;
    int count;
    const int64_t *counts; // [actual, predicted]
    const char *caption;   // what was scored
} Confusion;

// Writes sections: a table of counts for a few classes, a heat map for about a hundred, and at any size
// lists of the worst.
void confusion_write(FILE *out, const Confusion *matrix);
