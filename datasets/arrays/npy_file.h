// NumPy's .npy format, versions 1 to 3: any width or byte order of number, strings, and either axis order.
#pragma once

#include "datasets/arrays/stored_array.h"

enum { NPY_MAX_RANK = 4 };

typedef struct {
    int rank;
    int64_t dims[NPY_MAX_RANK];
    bool is_boolean;
} NpyShape;

// Whether its values are bytes that stand for 0..1. Booleans are 0 and 1, not shades of a byte.
static inline bool npy_holds_bytes(const StoredArray *array, const NpyShape *shape) {
    return array->type.kind == NUMBER_UNSIGNED && array->type.bytes == 1 && !shape->is_boolean;
}

// Reads the header of the array that starts at `array->offset` in its open file, and ends with the file. It
// then has a record for each index of its first axis. `member` tells apart the arrays of one archive.
bool npy_read(StoredArray *array, const char *name, uint64_t member, NpyShape *shape);
