// Which array each field of `npy` data comes from.
#pragma once

#include "datasets/arrays/array_file.h"
#include "datasets/common/data_type.h"

// An array is given as a path, or by its name in the archive at `path`.
typedef struct {
    const Node *labels; // an array, or a map from targets to arrays
    const Node *weight, *inputs;
    enum { LAYOUT_AUTO, LAYOUT_NCHW, LAYOUT_NHWC } layout;
} NpySettings;

// Gives `schema` its counts of fields and the inputs' names, and each field its place.
bool arrays_choose(Pool *pool, const SourceRequest *request, Schema *schema, ArrayPlace places[MOST_FIELDS]);
