// The pieces of a softmax over one row, which cross-entropy shares.
#pragma once

#include "kernels/cpu/simd/exp.h"

SPECIALISED float row_max(const float *x, int64_t width) {
    Vec largest = splat(-INFINITY);
    for (int64_t i = 0; i < width; i += LANES)
        largest = larger(largest,
                         where_first(width - i, load_some(x + i, first_lanes(width - i)), splat(-INFINITY)));
    return max_lanes(largest);
}

// The sum of exp(x - largest). The terms go to `terms`, unless it is NULL; it may be `x`.
SPECIALISED float row_exp_sum(const float *x, int64_t width, float largest, float *terms) {
    Vec sum = splat(0);
    for (int64_t i = 0; i < width; i += LANES) {
        Lanes lanes = first_lanes(width - i);
        Vec term = vec_exp(load_some(x + i, lanes) - largest);
        sum += where_first(width - i, term, splat(0));
        if (terms)
            store_some(terms + i, term, lanes);
    }
    return sum_lanes(sum);
}

// x = x * factor + offset
SPECIALISED void row_rescale(float *x, int64_t width, float factor, float offset) {
    for (int64_t i = 0; i < width; i += LANES) {
        Lanes lanes = first_lanes(width - i);
        store_some(x + i, load_some(x + i, lanes) * factor + offset, lanes);
    }
}
