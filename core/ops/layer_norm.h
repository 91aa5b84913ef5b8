// Normalises each row of x[rows, width], then applies weight[width] and bias[width].
#pragma once

#include "core/ops/batch_norm.h"

typedef struct {
    float eps;
    bool is_rms; // the mean is taken to be zero, and there is no bias
} LayerNormAttributes;

// The slots are those of batch norm, less the running statistics. saved[rows, 2] holds each row's mean, and
// 1 / its standard deviation.
extern const OpType layer_norm_op, layer_norm_backward_op;
