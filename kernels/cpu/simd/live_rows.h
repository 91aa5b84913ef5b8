// The rows of a matrix that are not all zeros. Padding leaves zeros in activations and in their gradients,
// and a product of only the other rows gives the same result.
#pragma once

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/epilogue.h"

typedef struct {
    int32_t *places; // [rows]: where each row lies among the live ones, or -1
    int64_t rows, count;
    int threads;
} LiveRows;

// Fills in `places` and `count`, which is at least 1. True where skipping the others repays the copies.
bool live_rows_find(LiveRows *live, const float *values, int64_t width);

// The same for the steps of sequences that are not padding, whatever the others hold.
bool live_rows_within(LiveRows *live, const int32_t *lengths, int64_t time);

// compact[count, width] = the live rows of values[rows, width]
void live_rows_gather(const LiveRows *live, const float *values, int64_t width, float *compact);

// The reverse, into the epilogue's `out`, with zeros for the other rows; and then `bias` and the epilogue.
void live_rows_scatter(const LiveRows *live, const float *compact, int64_t width, const float *bias,
                       Epilogue epilogue);
