// Softmax along the last axis, for use inside a model. A last softmax is part of the loss instead.
#pragma once

#include "core/ops/op.h"

enum { SOFTMAX_BACKWARD_DY, SOFTMAX_BACKWARD_Y };

extern const OpType softmax_op, softmax_backward_op;

// For reference kernels.
double log_sum_exp(const double *values, int count);
