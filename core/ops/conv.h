// Cross-correlation of x[N, H, W, C] with weight[filters, kernel H, kernel W, C / groups], plus a bias.
// The slots are those of dense, the attributes are a Window, and the shapes imply the groups.
#pragma once

#include "core/ops/dense.h"
#include "core/ops/window.h"

extern const OpType conv_op, conv_backward_op;

typedef enum { CONV_FORWARD, CONV_DATA_GRADIENT, CONV_WEIGHT_GRADIENT } ConvDirection;

// The same view of a forward or a backward op.
typedef struct {
    const Window *window;
    const Tensor *x, *weight, *y;
    int groups;
} Convolution;

static inline Convolution convolution_of(const Op *op, bool backward) {
    Convolution conv = {
        .window = (const Window *)op->attributes,
        .x = backward ? linear_backward_x(op) : op->in[LINEAR_X],
        .weight = backward ? linear_backward_weight(op) : op->in[LINEAR_WEIGHT],
        .y = backward ? op->in[LINEAR_BACKWARD_DY] : op->out[0],
    };
    conv.groups = tensor_width(conv.x) / tensor_width(conv.weight);
    return conv;
}

// For reference kernels: adds the products to the one of `x`, `weight` and `y` that the direction computes.
void conv_reference(Convolution conv, ConvDirection direction, double *x, double *weight, double *y);

// A node with a forward op's inputs, and the first CONV_ONNX_ATTRIBUTES of its attributes.
enum { CONV_ONNX_ATTRIBUTES = 5 };
OnnxNode conv_onnx_node(const Op *op, Onnx *onnx, const char *type, int groups);
