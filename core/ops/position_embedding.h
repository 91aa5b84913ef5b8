// y[N, time, width] = x + weight[time, width]. The weight may have more rows, whose gradient is then zero.
#pragma once

#include "core/ops/op.h"

enum { POSITION_X, POSITION_WEIGHT };

// The backward op's one input is dy.
extern const OpType position_embedding_op, position_embedding_backward_op;

// The values of the weight that a pass uses.
static inline int64_t position_values(const Op *op) {
    return tensor_count(op->in[0]) / op->in[0]->shape.dims[0];
}
