// Reading numbers that files store in other types than the ones we compute in.
#pragma once

#include "core/base/common.h"

typedef struct {
    enum { NUMBER_FLOAT, NUMBER_BFLOAT, NUMBER_SIGNED, NUMBER_UNSIGNED } kind;
    int bytes; // 1, 2, 4 or 8
    bool big_endian;
} NumberType;

double number_at(NumberType type, const void *values, int64_t index);
// Stores the nearest value that a little-endian float of 2 or 4 bytes can hold.
void number_store(NumberType type, void *values, int64_t index, float value);
void numbers_to_floats(NumberType type, const void *values, float *floats, int64_t count);

// For qsort, in rising order.
int compare_doubles(const void *a, const void *b);

// The index of the first NaN or infinity, or -1.
int64_t first_not_finite(const float *values, int64_t count);
