// y[N, time, width] = x + weight[time, width]. The weight may have more rows, whose gradient is then zero.
// A generated text starts at the row StepValues.position.
#pragma once

#include "core/ops/op.h"

// Optional.
typedef struct {
    bool is_constant; // every step gets the first row
} PositionAttributes;

enum { POSITION_X, POSITION_WEIGHT };

// The backward op's one input is dy.
extern const OpType position_embedding_op, position_embedding_backward_op;

static inline bool position_is_constant(const Op *op) {
    return op->attributes && ((const PositionAttributes *)op->attributes)->is_constant;
}

// The values of the weight that a pass uses.
static inline int64_t position_values(const Op *op) {
    return position_is_constant(op) ? tensor_width(op->in[0])
                                    : tensor_count(op->in[0]) / op->in[0]->shape.dims[0];
}

// How far they move for each step of StepValues.position.
static inline int64_t position_stride(const Op *op) {
    return position_is_constant(op) ? 0 : tensor_width(op->in[0]);
}
