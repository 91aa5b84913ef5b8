#pragma once

#include "core/base/random.h"
#include "kernels/cpu/simd/vec.h"

// `values` where the draw for a lane's counter reaches the threshold, which has 24 bits, and zeros elsewhere.
SPECIALISED Vec where_kept(BitsVec counters, uint64_t key, uint32_t threshold, Vec values) {
    RANDOM_SCRAMBLE(counters, key);
    return (Vec)(((IntVec)(counters >> 8) >= (int32_t)threshold) & (IntVec)values);
}
