// A product with very few columns, such as the last layer of a regression. As a usual product it would leave
// most lanes idle, so here the lanes run along the depth.
#pragma once

#include "kernels/cpu/simd/matmul.h"

// Whether it is the better way, for a `b` that is transposed and an `a` that is not.
static inline bool suits_narrow_product(int64_t columns, int64_t depth) {
    return columns <= LANES / 4 && depth >= (int64_t)2 * LANES;
}

void narrow_product(int64_t rows, int64_t columns, int64_t depth, const MatmulOperands *operands,
                    int threads);
