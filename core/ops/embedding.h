// y[N, time, size] = the rows of weight[words, size] that tokens[N, time] name. A negative token is padding,
// and gives zeros. The attributes are a WeightDropout, which takes out whole words.
#pragma once

#include "core/ops/weight_dropout.h"

enum { EMBEDDING_TOKENS, EMBEDDING_WEIGHT };
enum { EMBEDDING_BACKWARD_DY, EMBEDDING_BACKWARD_TOKENS };

extern const OpType embedding_op, embedding_backward_op;
