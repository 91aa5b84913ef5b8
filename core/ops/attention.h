// Scaled dot-product self-attention: y[N, time, width] from qkv[N, time, 3 * width]. A step of qkv is its
// query, key and value in turn, each cut into heads. The weights are never stored: the backward op makes them
// again.
#pragma once

#include "core/ops/dropout.h"

typedef struct {
    int heads;
    bool causal;               // a step sees only itself and those before it
    DropoutAttributes dropout; // of the weights
} AttentionAttributes;

// lengths[N] is optional. Steps past a sample's length are not read, and are written as zeros.
enum { ATTENTION_QKV, ATTENTION_LENGTHS = 3 };
enum { ATTENTION_Y, ATTENTION_SAVED }; // saved[N, heads, time]: the logarithm of each softmax's divisor
enum { ATTENTION_BACKWARD_DY, ATTENTION_BACKWARD_QKV, ATTENTION_BACKWARD_Y, ATTENTION_BACKWARD_SAVED = 4 };

extern const OpType attention_op, attention_backward_op;

// The `describe` of any op with these attributes.
ShortText attention_describe(const Op *op);

typedef struct {
    int samples, time, heads, head_size, width;
    bool causal;
    DropoutAttributes dropout; // its rate is 0 when evaluating
} AttentionShape;

// Of the forward op or the backward one.
static inline AttentionShape attention_shape(const Op *op) {
    const AttentionAttributes *attention = (const AttentionAttributes *)op->attributes;
    const Tensor *y = op->in[ATTENTION_BACKWARD_Y] ? op->in[ATTENTION_BACKWARD_Y] : op->out[ATTENTION_Y];
    const int *dims = y->shape.dims;
    AttentionShape shape = {dims[0], dims[1],           attention->heads,  dims[2] / attention->heads,
                            dims[2], attention->causal, attention->dropout};
    shape.dropout.rate = op->training ? shape.dropout.rate : 0;
    return shape;
}

// A weight's draw is RANDOM_SCRAMBLE of this counter under this key. Neither depends on the length of the
// pass.
#define ATTENTION_COUNTER(query, key) (((query) << 16) + (key))

EVERYWHERE uint64_t attention_dropout_key(const DropoutAttributes *dropout, const StepValues *step,
                                          int64_t sample, int64_t head) {
    return random_bits(dropout_key(dropout, step, sample), (uint64_t)head);
}

// What dropout multiplies a weight by.
EVERYWHERE float attention_kept(const DropoutAttributes *dropout, uint64_t random_key, uint32_t query,
                                uint32_t key) {
    uint32_t bits = ATTENTION_COUNTER(query, key);
    RANDOM_SCRAMBLE(bits, random_key);
    return bits >> 8 < dropout_threshold(dropout) ? 0 : 1 / (1 - dropout->rate);
}
