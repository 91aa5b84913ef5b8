#include "core/ops/weighted_part.h"

#include <math.h>

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &weighted_part_backward_op,
                .attributes = forward->attributes,
                .in = {output_gradient, forward->in[WEIGHTED_WEIGHTS], forward->in[WEIGHTED_X]}};
}

static int part_of(const Op *op) {
    return ((const WeightedPartAttributes *)op->attributes)->part;
}

// Both directions scale their first input by the share.
static void reference(const Op *op, const Operands *data) {
    const double *values = data->in[0], *weights = data->in[WEIGHTED_WEIGHTS],
                 *x = data->in[WEIGHTED_BACKWARD_X];
    double *scaled = data->out[0], *weight_gradient = data->out[WEIGHTED_WEIGHTS];
    const int parts = tensor_width(op->in[WEIGHTED_WEIGHTS]);
    double total = WEIGHTED_EPSILON, product = 0;
    for (int i = 0; i < parts; i++)
        total += fmax(weights[i], 0);
    const double share = fmax(weights[part_of(op)], 0) / total;
    for (int64_t i = 0; i < tensor_count(op->in[0]); i++) {
        product += x ? values[i] * x[i] : 0;
        if (scaled)
            scaled[i] = values[i] * share;
    }
    for (int i = 0; weight_gradient && i < parts; i++)
        weight_gradient[i] = weights[i] > 0 ? product * ((i == part_of(op)) - share) / total : 0;
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const char *weights = ONNX_NODE(onnx, "Relu", {onnx_input(onnx, op->in[WEIGHTED_WEIGHTS])});
    const char *sum = ONNX_NODE(onnx, "ReduceSum", {weights}, {ONNX_INT("keepdims", 0)});
    const char *total = ONNX_NODE(onnx, "Add", {sum, onnx_number(onnx, WEIGHTED_EPSILON)});
    const char *own = ONNX_NODE(onnx, "Gather", {weights, onnx_integer(onnx, part_of(op))});
    const char *share = ONNX_NODE(onnx, "Div", {own, total});
    OnnxValue value = onnx_held(onnx, op->in[WEIGHTED_X]);
    value.name = ONNX_NODE(onnx, "Mul", {value.name, share});
    return value;
}

static const OpSample samples[] = {
    {&(WeightedPartAttributes){0}, {{DIMS(3, 5)}, {DIMS(2), .low = 0.5, .high = 2}}},
    {&(WeightedPartAttributes){2}, {{DIMS(9, 20, 20, 24)}, {DIMS(3), .low = 0.5, .high = 2}}},
    {&(WeightedPartAttributes){1}, {{DIMS(4, 7, 21)}, {DIMS(9), .low = -1, .high = 3}}},
};

const OpType weighted_part_op = {
    .name = "weighted_part",
    .infer = infer_same_shape,
    .gradient = gradient,
    .reference = reference,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
    .in_place = true,
    .is_stepwise = true,
};

const OpType weighted_part_backward_op = {
    .name = "weighted_part_backward",
    .reference = reference,
    .has_epilogue = true,
    .in_place = true,
};
