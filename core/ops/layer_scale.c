#include "core/ops/layer_scale.h"

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &layer_scale_backward_op,
                .in = {output_gradient, forward->in[SCALE_GAMMA], forward->in[SCALE_X]}};
}

static void forward(const Op *op, const Operands *data) {
    const double *x = data->in[SCALE_X], *gamma = data->in[SCALE_GAMMA];
    double *y = data->out[0];
    for (int64_t i = 0; i < tensor_count(op->in[0]); i++)
        y[i] = x[i] * gamma[i % tensor_width(op->in[0])];
}

static void backward(const Op *op, const Operands *data) {
    const double *dy = data->in[0], *x = data->in[SCALE_BACKWARD_X];
    double *dgamma = data->out[SCALE_GAMMA];
    for (int64_t i = 0; dgamma && i < tensor_count(op->in[0]); i++)
        dgamma[i % tensor_width(op->in[0])] += dy[i] * x[i];
    if (data->out[SCALE_X])
        forward(op, data);
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const char *x = onnx_input(onnx, op->in[SCALE_X]), *gamma = onnx_input(onnx, op->in[SCALE_GAMMA]);
    if (op->in[SCALE_X]->shape.rank == 4) // its channels come before H and W
        gamma = ONNX_NODE(onnx, "Unsqueeze", {gamma, ONNX_LIST(onnx, 1, 2)});
    return onnx_usual(op->out[0], ONNX_NODE(onnx, "Mul", {x, gamma}));
}

static const OpSample samples[] = {
    {.in = {{DIMS(3, 5)}, {DIMS(5)}}},
    {.in = {{DIMS(12, 65, 96)}, {DIMS(96)}}},
    {.in = {{DIMS(4, 9, 7, 37)}, {DIMS(37)}}},
};

const OpType layer_scale_op = {
    .is_stepwise = true,
    .name = "layer_scale",
    .infer = infer_same_shape,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
    .in_place = true,
};

const OpType layer_scale_backward_op = {
    .name = "layer_scale_backward",
    .reference = backward,
    .has_epilogue = true,
    .in_place = true,
};
