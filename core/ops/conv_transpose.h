// The data gradient of a convolution, plus a bias: x[N, H, W, C] takes the place of that convolution's dy,
// and the weight is [C, kernel H, kernel W, filters / groups]. The slots are those of dense.
#pragma once

#include "core/ops/conv.h"

typedef struct {
    Window window;
    int output_padding[2]; // below the stride
    int groups;
} ConvTransposeAttributes;

extern const OpType conv_transpose_op, conv_transpose_backward_op;

// The convolution that goes the other way: its `x` is shaped like the op's result, and its `y` like the
// input.
static inline Convolution convolution_transposed_by(const Op *op, bool backward) {
    const ConvTransposeAttributes *attributes = (const ConvTransposeAttributes *)op->attributes;
    Convolution own = convolution_of(op, backward);
    Convolution conv = {&attributes->window, own.y, own.weight, own.x, attributes->groups};
    return conv;
}
