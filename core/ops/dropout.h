// Zeroes values at random and scales up the rest. The mask is never stored: the gradient is the same
// op, which draws the same mask again.
#pragma once

#include "core/base/random.h"
#include "core/ops/op.h"

// What is dropped or kept as one. A channel is so in every row of its sample.
typedef enum { DROP_VALUES, DROP_CHANNELS, DROP_SAMPLES } DropoutUnit;

typedef struct {
    float rate;
    int salt; // tells this layer's draws from those of other layers
    DropoutUnit unit;
} DropoutAttributes;

extern const OpType dropout_op;

EVERYWHERE uint64_t dropout_key(const DropoutAttributes *dropout, const StepValues *step, int64_t sample) {
    return random_bits(random_bits(step->random_key, (uint64_t)dropout->salt),
                       (uint64_t)(step->first_sample + sample));
}

// A value is dropped when the top 24 of its scrambled bits are below this.
EVERYWHERE uint32_t dropout_threshold(const DropoutAttributes *dropout) {
    return (uint32_t)(dropout->rate * 0x1p24F);
}
