// y[rows, units] = x[rows, features] * weight[units, features]^T + bias[units]
#pragma once

#include "core/ops/op.h"

// Convolution uses the same slots. The backward op's outputs are the gradients of the forward inputs.
enum { LINEAR_X, LINEAR_WEIGHT, LINEAR_BIAS };
enum { DENSE_LENGTHS = 3 }; // optional; with it, the forward op may write anything at padded steps
enum { LINEAR_BACKWARD_DY, LINEAR_BACKWARD_X, LINEAR_BACKWARD_WEIGHT };

// A backward op that makes just one gradient may lack the input that only the other needs. These give a
// tensor of that input's shape.
static inline const Tensor *linear_backward_x(const Op *op) {
    return op->in[LINEAR_BACKWARD_X] ? op->in[LINEAR_BACKWARD_X] : op->out[LINEAR_X];
}

static inline const Tensor *linear_backward_weight(const Op *op) {
    return op->in[LINEAR_BACKWARD_WEIGHT] ? op->in[LINEAR_BACKWARD_WEIGHT] : op->out[LINEAR_WEIGHT];
}

// Optional, and only a hint: no result depends on it, but for rounding.
typedef struct {
    bool padded;       // many rows of x, and of the output's gradient, may be all zeros
    bool reads_states; // x comes from a recurrent layer, so its features have like scales
} DenseAttributes;

extern const OpType dense_op, dense_backward_op;

// What dense and convolution have in common.
Op linear_gradient(const OpType *backward, const Op *forward, Tensor *output_gradient);
double linear_flops(const Op *op);
double linear_backward_flops(const Op *op);
