// The largest value or the mean of each window of x[N, H, W, C]. A mean counts the padding as zeros.
#pragma once

#include "core/ops/window.h"

typedef struct {
    Window window;
    bool average;
} PoolingAttributes;

// While training, a max also writes which tap won (the first of equals), so that x need not be kept. The
// winners are U8, or I32 for a window of more than 256 taps.
enum { POOLING_Y, POOLING_WINNERS };
enum { POOLING_BACKWARD_DY, POOLING_BACKWARD_WINNERS };

extern const OpType pooling_op, pooling_backward_op;

// The taps of the window at `output` that land inside an axis of `size`.
EVERYWHERE Range taps_inside(const Window *window, int axis, int output, int size) {
    int first = window_source(window, axis, output, 0);
    return (Range){max64(0, -first), min64(window->kernel[axis], size - first)};
}

// The windows, of `outputs` along an axis, that cover `position`.
EVERYWHERE Range windows_over(const Window *window, int axis, int position, int outputs) {
    int padded = position + window->padding[axis], before = padded - window->kernel[axis];
    return (Range){before < 0 ? 0 : before / window->stride[axis] + 1,
                   min64(outputs, padded / window->stride[axis] + 1)};
}
