// Counter-based randomness: every draw is a pure function of a key and a counter, so nothing has
// state to save, and neither threads nor a resume can change what a sample sees.
#pragma once

#include "core/base/common.h"

typedef enum {
    RANDOM_WEIGHTS = 1,
    RANDOM_LIMIT,
    RANDOM_SPLIT,
    RANDOM_SHUFFLE,
    RANDOM_STEP, // dropout and augmentation
    RANDOM_FIRST_FLIP,
    RANDOM_SAMPLING,
} RandomPurpose;

// 64 random bits, which also serve as the key of a further stream. This is SplitMix64.
EVERYWHERE uint64_t random_bits(uint64_t key, uint64_t counter) {
    uint64_t z = key + (counter + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

static inline uint64_t random_key(uint64_t seed, RandomPurpose purpose, uint64_t counter) {
    return random_bits(random_bits(seed, purpose), counter);
}

// Uniform in [0, 1).
EVERYWHERE double random_unit(uint64_t key, uint64_t counter) {
    return (double)(int64_t)(random_bits(key, counter) >> 11) * 0x1p-53;
}

// Uniform in [0, bound).
EVERYWHERE int64_t random_below(uint64_t key, uint64_t counter, int64_t bound) {
    return (int64_t)(random_unit(key, counter) * (double)bound);
}

// Turns `counters` into 32 random bits each. A macro, so that a scalar and a vector of uint32_t
// go through the same arithmetic.
#define RANDOM_SCRAMBLE(counters, key)         \
    do {                                       \
        (counters) += (uint32_t)(key);         \
        (counters) ^= (counters) >> 16;        \
        (counters) *= 0x7feb352dU;             \
        (counters) ^= (uint32_t)((key) >> 32); \
        (counters) ^= (counters) >> 15;        \
        (counters) *= 0x846ca68bU;             \
        (counters) ^= (counters) >> 16;        \
    } while (0)

// Mean 0, standard deviation 1.
double random_normal(uint64_t key, uint64_t counter);

// From the beta distribution whose two parameters are both `alpha`. It uses many of the key's counters.
double random_beta(uint64_t key, double alpha);

// Where a random permutation of 0..count-1 sends `index`; it takes no memory.
int64_t random_permute(uint64_t key, int64_t index, int64_t count);
