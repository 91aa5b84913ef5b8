#include "cmd/generate/sampling.h"

#include <math.h>
#include <string.h>

// Of the weights from `least` up: their sum or, without `by_weight`, their number.
static double measure(const float *weights, int count, float least, bool by_weight) {
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int i = 0; i < count; i++)
        total += weights[i] >= least ? (by_weight ? weights[i] : 1.0F) : 0.0F;
    return total;
}

static float from_bits(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Zeroes all but the largest weights that measure `wanted`. Positive floats are in the order of their bits,
// so the bound is found a bit at a time, with no sorting and no memory. No weight is over 1.
static void keep_largest(float *weights, int count, double wanted, bool by_weight) {
    uint32_t bound = 0;
    for (uint32_t bit = 1U << 29; bit; bit >>= 1) {
        const float tried = from_bits(bound | bit);
        if (tried <= 1 && measure(weights, count, tried, by_weight) >= wanted)
            bound |= bit;
    }
    for (int i = 0; i < count; i++)
        weights[i] = weights[i] >= from_bits(bound) ? weights[i] : 0;
}

int sample_token(const Sampling *sampling, float *probabilities, int count, int barred, double chance) {
    int best = barred == 0;
    if (barred >= 0)
        probabilities[barred] = 0;
    for (int i = best + 1; i < count; i++)
        best = probabilities[i] > probabilities[best] ? i : best;
    const double largest = probabilities[best];
    if (sampling->temperature == 0 || !(largest > 0))
        return best;
    for (int i = 0; i < count; i++)
        probabilities[i] = (float)pow(probabilities[i] / largest, 1 / sampling->temperature);
    if (sampling->top_k > 0)
        keep_largest(probabilities, count, sampling->top_k, false);
    if (sampling->top_p < 1)
        keep_largest(probabilities, count, sampling->top_p * measure(probabilities, count, 0, true), true);
    chance *= measure(probabilities, count, 0, true);
    for (int i = 0; i < count; i++) {
        chance -= probabilities[i];
        if (chance < 0)
            return i;
    }
    return best;
}
