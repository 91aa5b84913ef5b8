// y[rows, width] = x * gamma[width]
#pragma once

#include "core/ops/op.h"

enum { SCALE_X, SCALE_GAMMA };

// The backward op has dy in the place of x, which comes after gamma.
enum { SCALE_BACKWARD_X = 2 };

extern const OpType layer_scale_op, layer_scale_backward_op;
