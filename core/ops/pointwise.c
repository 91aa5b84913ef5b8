#include "core/ops/pointwise.h"

#include <string.h>

// A sum hands its gradient to both terms unchanged, which autodiff does without an op.
static Op gradient(const Op *forward, Tensor *output_gradient) {
    Tensor *gate = activation_gate_is_input(forward->activation.kind) ? forward->in[0] : forward->out[0];
    return (Op){
        .type = &pointwise_op, .in = {output_gradient, [OP_GATE] = gate}, .activation = forward->activation};
}

static void reference(const Op *op, const Operands *data) {
    memcpy(data->out[0], data->in[0], (size_t)tensor_count(op->in[0]) * sizeof(double));
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    OnnxValue value = onnx_held(onnx, op->in[0]);
    if (op->in[OP_ADDEND])
        value.name = ONNX_NODE(onnx, "Add", {value.name, onnx_in_form(onnx, op->in[OP_ADDEND], value)});
    value.name = activation_to_onnx(op->activation, onnx, value.name);
    return value;
}

#define WIDE_RANGE                             \
    {                                          \
        { DIMS(7, 333), .low = -9, .high = 9 } \
    }

static const OpSample samples[] = {
    {.in = {{DIMS(3, 5)}, [OP_ADDEND] = {DIMS(3, 5)}}},
    {.in = {{DIMS(9, 20, 20, 37)}}, .activation = {ACTIVATION_RELU}},
    {.in = WIDE_RANGE, .activation = {ACTIVATION_LEAKY_RELU, 0.1F}},
    {.in = WIDE_RANGE, .activation = {ACTIVATION_ELU, 1.5F}},
    {.in = WIDE_RANGE, .activation = {ACTIVATION_SIGMOID}},
    {.in = WIDE_RANGE, .activation = {ACTIVATION_TANH}},
    {.in = WIDE_RANGE, .activation = {ACTIVATION_HARDSIGMOID}},
    {.in = WIDE_RANGE, .activation = {ACTIVATION_SCALE, -0.3F}},
    {.in = WIDE_RANGE, .activation = {ACTIVATION_GELU}},
    {.in = WIDE_RANGE, .activation = {ACTIVATION_GELU_TANH}},
    {.in = WIDE_RANGE, .activation = {ACTIVATION_SILU}},
    {.in = WIDE_RANGE, .activation = {ACTIVATION_HARDSWISH}},
    {.in = {{DIMS(99), .low = 1.1, .high = 6}}, .activation = {ACTIVATION_LOG}},
    // Where exp overflows, and where subtracting 1 from it cancels.
    {.in = {{DIMS(99), .low = -300, .high = 300}}, .activation = {ACTIVATION_SILU}},
    {.in = {{DIMS(99), .low = -300, .high = 300}}, .activation = {ACTIVATION_GELU}},
    {.in = {{DIMS(99), .low = -300, .high = 300}}, .activation = {ACTIVATION_GELU_TANH}},
    {.in = {{DIMS(99), .low = -1e-4, .high = 1e-4}}, .activation = {ACTIVATION_TANH}},
    {.in = {{DIMS(99), .low = -1e-4, .high = 1e-4}}, .activation = {ACTIVATION_ELU, 1}},
};

const OpType pointwise_op = {
    .name = "pointwise",
    .infer = infer_same_shape,
    .gradient = gradient,
    .reference = reference,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
    .in_place = true,
    .is_stepwise = true,
};
