// y[N, time, size] = the rows of weight[words, size] that tokens[N, time] name. A negative token is padding,
// and gives zeros. The attributes are a WeightDropout, which takes out whole words. Without tokens, the
// result is [1, words, size]: every word in order.
#pragma once

#include "core/ops/weight_dropout.h"

enum { EMBEDDING_TOKENS, EMBEDDING_WEIGHT };
enum { EMBEDDING_BACKWARD_DY, EMBEDDING_BACKWARD_TOKENS };

extern const OpType embedding_op, embedding_backward_op;

EVERYWHERE int64_t token_at(const int32_t *tokens, int64_t row) {
    return tokens ? tokens[row] : row;
}
