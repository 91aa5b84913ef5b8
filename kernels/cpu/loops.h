// What makes an inner loop fast on any processor: its shape for the compiler, and its strides for the cache.
#pragma once

#include "core/base/common.h"

// A function whose constant arguments pick the code, as a template's would.
#define SPECIALISED static inline __attribute__((always_inline))

#ifdef __clang__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

enum { LINE_FLOATS = CACHE_LINE / sizeof(float) };

// Rows that lie this many floats apart fall in the same few sets of the cache.
static inline bool crowds_the_cache(int64_t stride) {
    return stride % 128 == 0;
}

// Room for `count` floats in an odd number of lines, which spreads such rows over all the sets.
static inline int64_t odd_lines(int64_t count) {
    return (divide_up(count, LINE_FLOATS) | 1) * LINE_FLOATS;
}
