// Small arithmetic and attributes that every module uses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(*(array))))
#define PRINTF_LIKE(position) __attribute__((format(printf, (position), (position) + 1)))

// An inline function that GPU kernels call too, so that both devices follow one definition.
#ifdef __CUDACC__
#define EVERYWHERE static inline __host__ __device__
#else
#define EVERYWHERE static inline
#endif

enum { CACHE_LINE = 64 };

EVERYWHERE int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

EVERYWHERE int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t clamp64(int64_t value, int64_t low, int64_t high) {
    return max64(low, min64(value, high));
}

EVERYWHERE int64_t divide_up(int64_t value, int64_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t value, int64_t multiple) {
    return divide_up(value, multiple) * multiple;
}

typedef struct {
    int64_t begin, end;
} Range;

// Part `index` of `total` things dealt into `parts`; the larger parts come first (33 is 17 + 16).
static inline Range even_share(int64_t total, int64_t parts, int64_t index) {
    int64_t size = total / parts, larger = total % parts;
    int64_t begin = index * size + min64(index, larger);
    return (Range){begin, begin + size + (index < larger)};
}
