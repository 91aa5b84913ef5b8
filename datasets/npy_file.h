// NumPy's .npy format, versions 1 to 3: any width or byte order of number, strings, and either axis order.
#pragma once

#include "datasets/field.h"

enum { NPY_MAX_RANK = 4 };

typedef struct {
    int rank;
    int64_t dims[NPY_MAX_RANK];
    bool is_boolean;
} NpyShape;

// Opens the array as a field with a record for each index of its first axis. The field's file may be
// open even after a failure.
bool npy_open(const char *path, Field *field, NpyShape *shape);
