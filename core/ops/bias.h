// y[rows, width] = x + bias[width]. Where a library makes the products, this op follows them and takes over
// their epilogue.
#pragma once

#include "core/ops/op.h"

enum {
    BIAS_X,
    BIAS_VALUES,
    BIAS_HALF_VALUES, // optional: the same in 16 bits, which is how a library's own epilogue wants them
};

// The backward op's one input is dy. That is also the gradient of x, so it makes only out[BIAS_VALUES].
extern const OpType bias_op, bias_backward_op;
