// The matrix product by Winograd's inner product, which turns two multiplications into one and two additions:
//
//     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The last two terms belong to one operand each, and are summed once when it is packed. A processor whose
// adders are apart from its multipliers keeps both busy if two steps in three are paired like this.
//
// Each row of `a` and column of `b` is scaled to a norm near 1 first, so a result's error is a few roundings
// of the product of those two norms. That is as good as a plain sum only where the steps in depth have like
// scales, which a recurrent layer's states have and a table's columns may not.
#pragma once

#include "kernels/cpu/onednn.h"
#include "kernels/cpu/simd/gemm.h"

// Either operand is packed as slabs, [depth + SLAB_EXTRA, LANES], with a row of `a` or a column of `b` in
// each lane. These lines follow the values.
enum { SLAB_TERM, SLAB_NORM, SLAB_SUM, SLAB_EXTRA };

// The rows of `a` are multiplied in strips of this height, or of half of it.
enum { PAIRED_STRIP = LANES == 16 ? 8 : 4 };

static inline int64_t slab_size(int64_t depth) {
    return (depth + SLAB_EXTRA) * LANES;
}

// An even number of them, because `b` is read two at a time.
static inline int64_t slabs_size(int64_t count, int64_t depth) {
    return round_up(divide_up(count, LANES), 2) * slab_size(depth);
}

// Of one row's values before they were scaled.
static inline float slab_sum(const float *slabs, int64_t row, int64_t depth) {
    return slabs[row / LANES * slab_size(depth) + (depth + SLAB_SUM) * LANES + row % LANES];
}

// In place: scales the values of enough slabs for `count` lanes, and fills in their extra lines.
void slabs_balance(float *slabs, int64_t count, int64_t depth);

// Some rows of a matrix, balanced. For the columns of `b`, give it transposed.
void slabs_pack(Matrix matrix, Range rows, Range depth, float *slabs);

// `a` and `b` are balanced slabs, so the strides are those of `upcoming_a`, which is not packed yet. It takes
// no `upcoming` and no `rectifies`.
void gemm_paired(const Gemm *product);
