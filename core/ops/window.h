// The geometry that convolution and pooling share: a window sliding over the H and W of an image.
#pragma once

#include "core/ops/op.h"

// Each array is [H, W].
typedef struct {
    int kernel[2], stride[2], dilation[2];
    int padding[2], padding_after[2];
} Window;

// An initialiser for a square window with even padding.
#define SQUARE_WINDOW(kernel, stride, padding)                            \
    {                                                                     \
        {kernel, kernel}, {stride, stride}, {1, 1}, {padding, padding}, { \
            padding, padding                                              \
        }                                                                 \
    }

#define WINDOW_ONNX_ATTRIBUTES(window)                                                            \
    ONNX_INTS("kernel_shape", (window)->kernel[0], (window)->kernel[1]),                          \
        ONNX_INTS("strides", (window)->stride[0], (window)->stride[1]),                           \
        ONNX_INTS("pads", (window)->padding[0], (window)->padding[1], (window)->padding_after[0], \
                  (window)->padding_after[1])

// The input position, along one axis, that `tap` of the window at `output` sees. It may lie in the padding.
EVERYWHERE int window_source(const Window *window, int axis, int output, int tap) {
    return output * window->stride[axis] - window->padding[axis] + tap * window->dilation[axis];
}

// An image like `x`, with a pixel for each place of the window.
bool window_infer(const Window *window, const Tensor *x, Tensor *y);

// For reference kernels: the row of `x` [N * H * W, C] that `tap` sees from `y_row`, or -1 for padding.
int64_t window_source_row(const Window *window, const Tensor *x, const Tensor *y, int64_t y_row, int tap);

// The `describe` of an op whose attributes begin with a Window.
ShortText window_describe(const Op *op);
