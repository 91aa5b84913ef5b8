// Exchanges in[0] with the other ranks, in place. An exchange goes on beside the ops that follow, which must
// leave its tensor alone until a later exchange op has waited for it. Exchanges end in the order of their
// start.
#pragma once

#include "core/ops/op.h"

// For the last two, a tensor is as many equal shares as there are ranks.
typedef enum {
    EXCHANGE_NOTHING,
    EXCHANGE_SUM,     // all-reduce of floats
    EXCHANGE_SCATTER, // reduce-scatter: each rank gets the sums of its own share
    EXCHANGE_GATHER,  // all-gather: each rank gives its own share
} ExchangeKind;

// The op first clears, then starts, and then waits.
typedef struct {
    bool clears; // all values but those `kept`
    Range kept;
    ExchangeKind kind;
    bool waits; // until at most `pending` exchanges are unfinished
    int pending;
    bool unpaired; // which program another rank meets this one with varies from step to step
} ExchangeAttributes;

extern const OpType exchange_op;

// The bytes to clear before those that are kept, or after them.
static inline Range exchange_cleared(const Op *op, bool after) {
    const ExchangeAttributes *exchange = (const ExchangeAttributes *)op->attributes;
    const int64_t size = exchange->clears ? dtype_bytes(op->in[0]->dtype) : 0;
    const Range bytes = {after ? size * exchange->kept.end : 0,
                         size * (after ? tensor_count(op->in[0]) : exchange->kept.begin)};
    return bytes;
}
