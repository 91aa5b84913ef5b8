#include "core/ops/softmax.h"

#include <math.h>

double log_sum_exp(const double *values, int count) {
    double largest = -INFINITY, sum = 0;
    for (int i = 0; i < count; i++)
        largest = fmax(largest, values[i]);
    for (int i = 0; i < count; i++)
        sum += exp(values[i] - largest);
    return largest + log(sum);
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &softmax_backward_op, .in = {output_gradient, forward->out[0]}};
}

static void forward(const Op *op, const Operands *data) {
    const double *x = data->in[0];
    double *y = data->out[0];
    int width = tensor_width(op->in[0]);
    for (int64_t start = 0; start < tensor_count(op->in[0]); start += width) {
        double normaliser = log_sum_exp(x + start, width);
        for (int64_t i = start; i < start + width; i++)
            y[i] = exp(x[i] - normaliser);
    }
}

static void backward(const Op *op, const Operands *data) {
    const double *dy = data->in[SOFTMAX_BACKWARD_DY], *y = data->in[SOFTMAX_BACKWARD_Y];
    double *dx = data->out[0];
    int width = tensor_width(op->in[0]);
    for (int64_t start = 0; start < tensor_count(op->in[0]); start += width) {
        double expected = 0;
        for (int64_t i = start; i < start + width; i++)
            expected += dy[i] * y[i];
        for (int64_t i = start; i < start + width; i++)
            dx[i] = y[i] * (dy[i] - expected);
    }
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    return onnx_usual(op->out[0], ONNX_NODE(onnx, "Softmax", {onnx_input(onnx, op->in[0])},
                                            {ONNX_INT("axis", onnx_channel_axis(op->in[0]))}));
}

static const OpSample samples[] = {
    {.in = {{DIMS(4, 3)}}},
    {.in = {{DIMS(90, 5, 101), .low = -5, .high = 5}}},
    {.in = {{DIMS(3, 40), .low = 200, .high = 205}}},
};

const OpType softmax_op = {
    .name = "softmax",
    .infer = infer_same_shape,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .in_place = true,
    .is_stepwise = true,
};

const OpType softmax_backward_op = {.name = "softmax_backward", .reference = backward, .in_place = true};
