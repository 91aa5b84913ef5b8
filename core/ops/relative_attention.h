// Transformer-XL's attention (Dai and others, 2019), giving y[N, time, width]. In each head,
//
//     score(query, key) = ((q + u) . k + (q + v) . r[distance]) / sqrt(size)
//
// where the distance is from the query back to the key. The first `memory` keys come before the window.
// Nothing is kept for the backward op, which makes the softmax again.
#pragma once

#include "core/ops/attention.h"

// Padding, and the part of the memory that is not held, are not read. Their results and gradients are zeros.
enum {
    RELATIVE_QUERIES,     // [N, time, 2 * width]: q + u, and q + v
    RELATIVE_KEYS_VALUES, // [N, memory + time, 2 * width]
    RELATIVE_POSITIONS,   // r[distances, width], the longest first
    RELATIVE_LENGTHS,     // I32 [N]; optional
    RELATIVE_HELD,        // I32 [N]: how many of the memory's last keys exist; only where there is a memory
};

// The backward op has dy first, and then those five.
enum { RELATIVE_BACKWARD_DY, RELATIVE_BACKWARD_INPUTS };

extern const OpType relative_attention_op, relative_attention_backward_op; // with AttentionAttributes

// The slot in which either op has one of the forward op's inputs.
static inline int relative_slot(const Op *op, int input) {
    return op->type->gradient ? input : RELATIVE_BACKWARD_INPUTS + input;
}

typedef struct {
    int samples, time, width, heads;
    bool causal;
    DropoutAttributes dropout; // its rate is 0 when evaluating
    int head_size, keys, memory, distances;
} RelativeShape;

static inline RelativeShape relative_shape(const Op *op) {
    const AttentionAttributes *attention = (const AttentionAttributes *)op->attributes;
    const int *queries = op->in[relative_slot(op, RELATIVE_QUERIES)]->shape.dims;
    RelativeShape shape = {queries[0],       queries[1],        queries[2] / 2,
                           attention->heads, attention->causal, attention->dropout};
    shape.head_size = shape.width / shape.heads;
    shape.keys = op->in[relative_slot(op, RELATIVE_KEYS_VALUES)]->shape.dims[1];
    shape.memory = shape.keys - shape.time;
    shape.distances = op->in[relative_slot(op, RELATIVE_POSITIONS)]->shape.dims[0];
    shape.dropout.rate = op->training ? shape.dropout.rate : 0;
    return shape;
}

// The row of r for a pair.
EVERYWHERE int relative_position(const RelativeShape *shape, int query, int key) {
    return key - query + shape->time - 1;
}
