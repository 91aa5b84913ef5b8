#include "core/ops/window.h"

#include <limits.h>

bool window_infer(const Window *window, const Tensor *x, Tensor *y) {
    *y = tensor_like(x);
    for (int axis = 0; axis < 2; axis++) {
        int64_t padded =
            (int64_t)x->shape.dims[1 + axis] + window->padding[axis] + window->padding_after[axis];
        int64_t reach = (int64_t)(window->kernel[axis] - 1) * window->dilation[axis] + 1;
        if (padded > INT_MAX)
            return refuse("the padded image is past the limit of 2^31 elements");
        if (reach > padded)
            return refuse(
                "a %dx%d kernel does not fit the %dx%d image that reaches this layer; add padding, or "
                "shrink the image less before it",
                window->kernel[0], window->kernel[1], x->shape.dims[1], x->shape.dims[2]);
        y->shape.dims[1 + axis] = (int)((padded - reach) / window->stride[axis] + 1);
    }
    return true;
}

int64_t window_source_row(const Window *window, const Tensor *x, const Tensor *y, int64_t y_row, int tap) {
    const int *from = x->shape.dims, *to = y->shape.dims;
    int64_t sample = y_row / to[2] / to[1];
    int h = window_source(window, 0, (int)(y_row / to[2] % to[1]), tap / window->kernel[1]);
    int w = window_source(window, 1, (int)(y_row % to[2]), tap % window->kernel[1]);
    return h < 0 || h >= from[1] || w < 0 || w >= from[2] ? -1 : (sample * from[1] + h) * from[2] + w;
}

ShortText window_describe(const Op *op) {
    const Window *w = op->attributes;
    return format_short("%dx%d by %d,%d dilated %d,%d padded %d,%d,%d,%d", w->kernel[0], w->kernel[1],
                        w->stride[0], w->stride[1], w->dilation[0], w->dilation[1], w->padding[0],
                        w->padding[1], w->padding_after[0], w->padding_after[1]);
}
