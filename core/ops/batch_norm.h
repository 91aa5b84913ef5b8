// Normalises each channel of x[rows, C]. Training uses the batch's statistics and updates the running
// ones in place; evaluation uses the running ones. The weight is optional.
#pragma once

#include "core/ops/op.h"

typedef struct {
    float momentum, eps;
} BatchNormAttributes;

enum { NORM_X, NORM_WEIGHT, NORM_BIAS, NORM_RUNNING_MEAN, NORM_RUNNING_VARIANCE };
enum { NORM_Y, NORM_SAVED }; // saved[2, C]: the batch's mean, and 1 / its standard deviation
enum { NORM_BACKWARD_DY, NORM_BACKWARD_X, NORM_BACKWARD_WEIGHT, NORM_BACKWARD_SAVED };

extern const OpType batch_norm_op, batch_norm_backward_op;
