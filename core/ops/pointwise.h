// A copy with an epilogue: sums, activations and their gradients are all this one op, and fusion
// folds it into whatever produced its input. Before fusion it has an addend or an activation, not both.
#pragma once

#include "core/ops/op.h"

extern const OpType pointwise_op;

static inline bool op_is_sum(const Op *op) {
    return op->type == &pointwise_op && op->in[OP_ADDEND];
}
