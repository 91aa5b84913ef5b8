#include "core/base/random.h"

#include <math.h>

double random_normal(uint64_t key, uint64_t counter) {
    double radius = sqrt(-2 * log(1 - random_unit(key, 2 * counter)));
    return radius * cos(2 * M_PI * random_unit(key, 2 * counter + 1));
}

// A Feistel network permutes the next even power of two; values past `count` go through it again.
int64_t random_permute(uint64_t key, int64_t index, int64_t count) {
    enum { ROUNDS = 6, FEWEST_HALF_BITS = 3 };
    int half_bits = FEWEST_HALF_BITS;
    while ((int64_t)1 << 2 * half_bits < count)
        half_bits++;
    uint64_t mask = ((uint64_t)1 << half_bits) - 1, value = (uint64_t)index;
    do {
        uint64_t left = value >> half_bits, right = value & mask;
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t mixed = left ^ (random_bits(key, right * ROUNDS + round) & mask);
            left = right;
            right = mixed;
        }
        value = left << half_bits | right;
    } while (value >= (uint64_t)count);
    return (int64_t)value;
}
