// y[N, 1 + time, width] = weight[width], and then the steps of x[N, time, width].
#pragma once

#include "core/ops/op.h"

enum { CLASS_TOKEN_X, CLASS_TOKEN_WEIGHT };

// The backward op's one input is dy.
extern const OpType class_token_op, class_token_backward_op;
