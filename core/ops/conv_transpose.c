#include "core/ops/conv_transpose.h"

#include <limits.h>

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const ConvTransposeAttributes *attributes = op->attributes;
    const Window *window = &attributes->window;
    const int *dims = op->in[LINEAR_X]->shape.dims;
    out[0] = tensor_like(op->in[LINEAR_X]);
    out[0].shape.dims[3] = tensor_width(op->in[LINEAR_WEIGHT]) * attributes->groups;
    for (int axis = 0; axis < 2; axis++) {
        int64_t whole = (int64_t)(dims[1 + axis] - 1) * window->stride[axis] +
                        (int64_t)(window->kernel[axis] - 1) * window->dilation[axis] + 1 +
                        attributes->output_padding[axis];
        if (whole > INT_MAX)
            return refuse("the enlarged image is past the limit of 2^31 elements");
        if (whole <= window->padding[axis] + window->padding_after[axis])
            return refuse("a padding of %d is cut from both ends of the result, which has only %d pixels",
                          window->padding[axis], (int)whole);
        out[0].shape.dims[1 + axis] = (int)whole - window->padding[axis] - window->padding_after[axis];
    }
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return linear_gradient(&conv_transpose_backward_op, forward, output_gradient);
}

static void forward(const Op *op, const Operands *data) {
    const double *bias = data->in[LINEAR_BIAS];
    for (int64_t i = 0; bias && i < tensor_count(op->out[0]); i++)
        ((double *)data->out[0])[i] = bias[i % tensor_width(op->out[0])];
    conv_reference(convolution_transposed_by(op, false), CONV_DATA_GRADIENT, data->out[0],
                   data->in[LINEAR_WEIGHT], data->in[LINEAR_X]);
}

static void backward(const Op *op, const Operands *data) {
    Convolution conv = convolution_transposed_by(op, true);
    double *dy = data->in[LINEAR_BACKWARD_DY], *dbias = data->out[LINEAR_BIAS];
    for (int64_t i = 0; dbias && i < tensor_count(conv.x); i++)
        dbias[i % tensor_width(conv.x)] += dy[i];
    if (data->out[LINEAR_X])
        conv_reference(conv, CONV_FORWARD, dy, data->in[LINEAR_BACKWARD_WEIGHT], data->out[LINEAR_X]);
    if (data->out[LINEAR_WEIGHT])
        conv_reference(conv, CONV_WEIGHT_GRADIENT, dy, data->out[LINEAR_WEIGHT], data->in[LINEAR_BACKWARD_X]);
}

static double forward_flops(const Op *op) {
    return 2.0 * (double)tensor_rows(op->in[LINEAR_X]) * (double)tensor_count(op->in[LINEAR_WEIGHT]);
}

static double backward_flops(const Op *op) {
    int products = (op->out[LINEAR_X] != NULL) + (op->out[LINEAR_WEIGHT] != NULL);
    return 2.0 * products * (double)tensor_rows(linear_backward_x(op)) *
           (double)tensor_count(linear_backward_weight(op));
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const ConvTransposeAttributes *attributes = op->attributes;
    const int *extra = attributes->output_padding;
    OnnxNode node = conv_onnx_node(op, onnx, "ConvTranspose", attributes->groups);
    node.attributes[CONV_ONNX_ATTRIBUTES] = ONNX_INTS("output_padding", extra[0], extra[1]);
    return onnx_usual(op->out[0], onnx_node(onnx, &node));
}

#define TRANSPOSED(n, h, w, channels, filters, kernel, stride, padding, extra, groups)                \
    {                                                                                                 \
        &(ConvTransposeAttributes){SQUARE_WINDOW(kernel, stride, padding), {extra, extra}, groups}, { \
            {DIMS(n, h, w, channels)}, {DIMS(channels, kernel, kernel, (filters) / (groups))}, {      \
                DIMS(filters)                                                                         \
            }                                                                                         \
        }                                                                                             \
    }

static const OpSample samples[] = {
    TRANSPOSED(3, 8, 8, 64, 32, 2, 2, 0, 0, 1),
    TRANSPOSED(2, 6, 5, 8, 5, 2, 2, 0, 0, 1),
    TRANSPOSED(2, 7, 6, 37, 19, 4, 2, 1, 0, 1),
    TRANSPOSED(4, 12, 12, 32, 40, 3, 2, 1, 1, 1),
    TRANSPOSED(4, 12, 11, 24, 17, 3, 1, 0, 0, 1),
    TRANSPOSED(2, 4, 5, 20, 3, 2, 3, 0, 2, 1), // pixels that only the bias reaches
    TRANSPOSED(2, 5, 5, 70, 20, 1, 1, 0, 0, 1),
    TRANSPOSED(2, 5, 6, 24, 24, 4, 2, 1, 0, 24),
    TRANSPOSED(2, 5, 4, 12, 18, 3, 2, 2, 1, 3),
    {&(ConvTransposeAttributes){{{2, 3}, {3, 2}, {2, 2}, {1, 0}, {1, 0}}, {0, 1}, 2},
     {{DIMS(2, 4, 5, 34)}, {DIMS(34, 2, 3, 20)}}},
};

const OpType conv_transpose_op = {
    .name = "conv_transpose",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .flops = forward_flops,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
    .makes_totals = true,
    .describe = window_describe,
    .is_linear = true,
};

const OpType conv_transpose_backward_op = {
    .name = "conv_transpose_backward",
    .reference = backward,
    .flops = backward_flops,
    .has_epilogue = true,
    .makes_totals = true,
    .describe = window_describe,
    .is_linear = true,
};
