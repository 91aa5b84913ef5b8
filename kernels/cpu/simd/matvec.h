// A product with very few rows. It is as fast as the weights can be read, so it reads them where they lie.
#pragma once

#include "kernels/cpu/simd/matmul.h"

// Whether it is the better way, for a `b` that is transposed and an `a` that is not.
static inline bool suits_matvec(int64_t rows, int64_t depth) {
    return rows <= 4 && depth >= 64;
}

void matvec(int64_t rows, int64_t columns, int64_t depth, const MatmulOperands *operands, int threads);
