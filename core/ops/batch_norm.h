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

// Both directions start by summing in[0] over its rows. The op that makes in[0] can do so while the rows are
// in the cache, and hand on its OP_TOTALS as NORM_TOTALS. They are F64[2, C]: the sums of in[0], and of its
// products with x. For the backward direction, that op is given x as its TOTALS_PARTNER.
enum { NORM_TOTALS = NORM_RUNNING_VARIANCE + 1, TOTALS_PARTNER = OP_OWN_INPUTS - 1 };

extern const OpType batch_norm_op, batch_norm_backward_op;
