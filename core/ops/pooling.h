// The largest value or the mean of each window of x[N, H, W, C]. A mean counts the padding as zeros.
#pragma once

#include "core/ops/window.h"

typedef struct {
    Window window;
    bool average;
} PoolingAttributes;

// While training, a max also writes which tap won (the first of equals), so that x need not be kept.
enum { POOLING_Y, POOLING_WINNERS };
enum { POOLING_BACKWARD_DY, POOLING_BACKWARD_WINNERS };

extern const OpType pooling_op, pooling_backward_op;
