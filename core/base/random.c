#include "core/base/random.h"

#include <math.h>

double random_normal(uint64_t key, uint64_t counter) {
    double radius = sqrt(-2 * log(1 - random_unit(key, 2 * counter)));
    return radius * cos(2 * M_PI * random_unit(key, 2 * counter + 1));
}

// The logarithm of a gamma variate, by Marsaglia and Tsang's method for `shape` + 1 and a power of a uniform
// one. The variate itself would underflow for a small shape.
static double log_gamma_variate(uint64_t key, double shape) {
    const uint64_t normals = random_bits(key, 0), uniforms = random_bits(key, 1);
    const double d = shape + 2.0 / 3;
    for (uint64_t attempt = 1;; attempt++) {
        const double x = random_normal(normals, attempt), v = pow(1 + x / sqrt(9 * d), 3);
        if (v > 0 && log(1 - random_unit(uniforms, attempt)) < x * x / 2 + d * (1 - v + log(v)))
            return log(d * v) + log(1 - random_unit(uniforms, 0)) / fmax(shape, 1e-300);
    }
}

double random_beta(uint64_t key, double alpha) {
    return 1 / (1 + exp(log_gamma_variate(random_bits(key, 0), alpha) -
                        log_gamma_variate(random_bits(key, 1), alpha)));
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
