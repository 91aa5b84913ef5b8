// Dropout of weights rather than of activations: a step has one mask, which all its samples share.
#pragma once

#include "core/base/random.h"
#include "core/ops/op.h"

typedef struct {
    float rate;
    int salt; // tells this mask from all others
} WeightDropout;

typedef struct {
    uint64_t key;
    uint32_t threshold; // a weight is dropped when the top 24 of its scrambled bits are below this
    float scale;        // of the rest
} WeightMask;

EVERYWHERE WeightMask weight_mask(WeightDropout dropout, bool training, const StepValues *step) {
    float rate = training ? dropout.rate : 0;
    WeightMask mask = {random_bits(step->random_key, (uint64_t)dropout.salt), (uint32_t)(rate * 0x1p24F),
                       1 / (1 - rate)};
    return mask;
}

// What weight `index` is multiplied by.
EVERYWHERE float mask_factor(WeightMask mask, int64_t index) {
    uint32_t bits = (uint32_t)index;
    RANDOM_SCRAMBLE(bits, mask.key);
    return bits >> 8 < mask.threshold ? 0 : mask.scale;
}
