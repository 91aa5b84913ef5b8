// One part of a sum with learned weights w[parts], as EfficientDet normalises them:
//
//     y = x * relu(w[part]) / (sum of relu(w) + 0.0001)
#pragma once

#include "core/ops/op.h"

typedef struct {
    int part;
} WeightedPartAttributes;

enum { WEIGHTED_X, WEIGHTED_WEIGHTS, WEIGHTED_BACKWARD_X }; // going backward, the first is dy

#define WEIGHTED_EPSILON 1e-4F

extern const OpType weighted_part_op, weighted_part_backward_op;

EVERYWHERE float weighted_total(const float *weights, int parts) {
    float total = WEIGHTED_EPSILON;
    for (int i = 0; i < parts; i++)
        total += weights[i] > 0 ? weights[i] : 0;
    return total;
}

EVERYWHERE float weighted_share(const float *weights, int parts, int part) {
    return weights[part] > 0 ? weights[part] / weighted_total(weights, parts) : 0;
}

// `product` is the sum of dy * x.
EVERYWHERE void weighted_store_gradient(const float *weights, int parts, int part, float product,
                                        float *gradient, bool accumulate) {
    const float share = weighted_share(weights, parts, part), total = weighted_total(weights, parts);
    for (int i = 0; i < parts; i++)
        gradient[i] = (accumulate ? gradient[i] : 0) +
                      (weights[i] > 0 ? product * ((float)(i == part) - share) / total : 0);
}
