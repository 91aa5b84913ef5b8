// The vector type of the instruction set being compiled. Everything in simd/ is written once against
// this header and built for AVX-512, for AVX2, for NEON and for any processor (four lanes, by the compiler).
#pragma once

#include <math.h>
#include <string.h>

#include "kernels/cpu/loops.h"

#if defined(ISA_BUILD_avx512)
#include <immintrin.h>
enum { LANES = 16, REGISTERS = 32 };
#elif defined(ISA_BUILD_avx2)
#include <immintrin.h>
enum { LANES = 8, REGISTERS = 16 };
#elif defined(ISA_BUILD_neon)
#include <arm_neon.h>
enum { LANES = 4, REGISTERS = 32 };
#else
enum { LANES = 4, REGISTERS = 16 };
#endif

typedef float Vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t IntVec __attribute__((vector_size(sizeof(Vec))));
typedef uint32_t BitsVec __attribute__((vector_size(sizeof(Vec))));
typedef float UnalignedVec __attribute__((vector_size(sizeof(Vec)), aligned(sizeof(float))));

SPECIALISED Vec splat(float value) {
    return value - (Vec){0};
}

SPECIALISED Vec load(const float *from) {
    return *(const UnalignedVec *)from;
}

SPECIALISED void store(float *to, Vec value) {
    *(UnalignedVec *)to = value;
}

SPECIALISED IntVec lane_numbers(void) {
    IntVec numbers = {0};
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        numbers[lane] = lane;
    return numbers;
}

// `value` in the first `count` lanes.
SPECIALISED Vec where_first(int64_t count, Vec value, Vec otherwise) {
    const IntVec first = lane_numbers() < (int32_t)count;
    return (Vec)((first & (IntVec)value) | (~first & (IntVec)otherwise));
}

// Each instruction set gives these:
//   Lanes, first_lanes(count)     the leading lanes, for the ragged end of a row; any count past LANES is all
//   load_some, store_some         touch only those lanes; the others load as zero
//   load_from_bytes, store_as_bytes   the same for a count of integers from 0 to 255, each in one byte
//   if_greater, if_equal          (a, b, then, otherwise), lane by lane
//   larger, smaller               the second argument wins where either is a NaN
//   square_root, sum_lanes, max_lanes
//   pick_lanes                    (values, indices): values[indices[lane]] in each lane
//   transpose_square              of LANES vectors, in place
#if defined(ISA_BUILD_avx512)
#include "kernels/cpu/simd/vec_avx512.h"
#elif defined(ISA_BUILD_avx2)
#include "kernels/cpu/simd/vec_avx2.h"
#elif defined(ISA_BUILD_neon)
#include "kernels/cpu/simd/vec_neon.h"
#else
#include "kernels/cpu/simd/vec_portable.h"
#endif

// A NaN in either argument wins, so that a running maximum cannot hide one.
SPECIALISED Vec larger_or_nan(Vec value, Vec most) {
    return (Vec)((IntVec)larger(value, most) | ~(value <= splat(INFINITY)));
}

// Any address will do, even one past the end of an array.
static inline void prefetch_to_l1(const void *address) {
    __builtin_prefetch(address, 0, 3);
}

static inline void prefetch_to_l2(const void *address) {
    __builtin_prefetch(address, 0, 2);
}

// For a loop that runs through memory; without it, batch norm runs at half the speed.
static inline void prefetch_stream(const float *values) {
    prefetch_to_l2(values + 4096 / sizeof *values);
}
