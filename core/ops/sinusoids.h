// y[distances, width]: the Transformer's sines and then its cosines, of each distance from a query back to a
// key, the longest first. The one input is the sequence[N, keys, width], of which only the shape counts.
#pragma once

#include <math.h>

#include "core/ops/op.h"

typedef struct {
    bool causal; // the distances end at 0, rather than at 1 - keys
} SinusoidsAttributes;

extern const OpType sinusoids_op;

// That of y's first row.
static inline int sinusoids_longest(const Op *op) {
    return op->in[0]->shape.dims[1] - 1;
}

// An odd width has one cosine fewer.
EVERYWHERE int sinusoids_sines(int width) {
    return (width + 1) / 2;
}

// In radians for each step.
EVERYWHERE double sinusoids_frequency(int feature, int width) {
    return pow(10000.0, -2.0 * (feature % sinusoids_sines(width)) / width);
}
