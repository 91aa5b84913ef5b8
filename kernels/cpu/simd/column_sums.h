// Sums down the columns of a [rows, width] array: bias gradients and batch-norm statistics.
#pragma once

#include "kernels/cpu/kernel.h"

// Each task sums a few rows in float; the tasks' results are added in double, in a fixed order.
typedef struct {
    Chunks rows;
    int64_t width, stride;
    int64_t partials, totals; // in the workspace
    int threads;
} ColumnSums;

ColumnSums column_sums_plan(CpuCall *call, int64_t rows, int64_t width);

typedef struct {
    const double *sums, *products;
} ColumnTotals;

// The sums of (a - a_origin) and, where `b` is given, of (a - a_origin) * (b - b_origin). Origins are
// [width], or NULL for zeros. The totals lie in the workspace.
ColumnTotals column_sums(const ColumnSums *plan, float *workspace, const float *a, const float *a_origin,
                         const float *b, const float *b_origin);

// For a kernel with a loop of its own over `plan->rows`: a task's zeroed sums[stride] and products[stride],
// and then the totals of all tasks.
float *column_partials(const ColumnSums *plan, float *workspace, int64_t task);
ColumnTotals column_totals(const ColumnSums *plan, float *workspace, bool with_products);

// Stores totals as a parameter's gradient, which may be NULL.
void store_gradient(float *gradient, const double *totals, int64_t width, bool accumulate);

// gradient[count] = (or +=) the sum of `parts` arrays, `stride` apart, in a fixed order.
void sum_parts(float *gradient, const float *partials, int64_t count, int64_t stride, int64_t parts,
               bool accumulate, int threads);
