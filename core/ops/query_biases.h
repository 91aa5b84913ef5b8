// y[N, time, 2 * width] is each step of x[N, time, width] twice: plus u[width], to meet the keys, and then
// plus v[width], to meet their positions.
#pragma once

#include "core/ops/op.h"

enum { QUERY_X, QUERY_U, QUERY_V };

// The backward op's one input is dy.
extern const OpType query_biases_op, query_biases_backward_op;
