// The sorted values of each column or channel of a field, for its quantiles. A large split is sampled evenly,
// and always in the same way.
#pragma once

#include "core/data/source.h"

// Without its NaNs. Bytes count as 0..1.
typedef struct {
    float *values;
    int64_t count;
} SortedColumn;

// One for each of the field's width, in the pool.
SortedColumn *sort_columns(Pool *pool, const Split *split, int field);

// As NumPy's, which interpolates. The column must have a value.
double column_quantile(SortedColumn column, double share);

// Up to `count` knots from the least value to the greatest, with about as many values between each two. A
// value that is very common takes only one. Returns how many there are.
int column_knots(SortedColumn column, int count, float *knots);
