// Joins a[rows, A] and b[rows, B] into y[rows, A + B]. The backward op cuts dy in two again.
#pragma once

#include "core/ops/op.h"

extern const OpType concat_op, concat_backward_op;

// A, for a backward op, which may lack either output.
static inline int concat_first_width(const Op *op) {
    return op->out[0] ? tensor_width(op->out[0]) : tensor_width(op->in[0]) - tensor_width(op->out[1]);
}
