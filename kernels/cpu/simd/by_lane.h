// The inner step of a product on NEON, which cannot multiply by a value in memory but can by one lane of a
// register. One load of each row of `a` then serves LANES steps in depth.
#pragma once

#include "kernels/cpu/simd/vec.h"

#ifdef ISA_BUILD_neon
#define MULTIPLIES_BY_LANE

// The 24 sums and 6 factors leave two registers, so `b` passes through a vector at a time.
SPECIALISED void add_by_lane(Vec sums[][4], int rows, int vectors, const Vec factors[], const float *b,
                             int64_t b_depth) {
    UNROLLED
    for (int step = 0; step < LANES; step++) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++) {
            const Vec values = load(b + step * b_depth + v * LANES);
            UNROLLED
            for (int row = 0; row < rows; row++)
                sums[row][v] = vfmaq_n_f32(sums[row][v], values, factors[row][step]);
        }
    }
}
#endif
