// y = a * b, where b is shaped like a[N, places, C], or is b[N, C] and serves every place.
#pragma once

#include "core/ops/op.h"

enum { MULTIPLY_BACKWARD_DY, MULTIPLY_BACKWARD_A, MULTIPLY_BACKWARD_B };

extern const OpType multiply_op, multiply_backward_op;

// How many rows of `a` share each row of `b`.
static inline int64_t multiply_places(const Tensor *a, const Tensor *b) {
    return tensor_count(a) / tensor_count(b);
}
