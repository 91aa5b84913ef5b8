#include "core/ops/clear_padding.h"

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &clear_padding_op, .in = {output_gradient, forward->in[CLEAR_LENGTHS]}};
}

static void reference(const Op *op, const Operands *data) {
    const double *x = data->in[CLEAR_X];
    const int32_t *lengths = data->in[CLEAR_LENGTHS];
    double *y = data->out[0];
    const int64_t time = op->in[CLEAR_X]->shape.dims[1], width = tensor_width(op->in[CLEAR_X]);
    for (int64_t i = 0; i < tensor_count(op->in[CLEAR_X]); i++)
        y[i] = i / width % time < lengths[i / width / time] ? x[i] : 0;
}

static Interval domain(const Op *op, int slot) {
    return slot == CLEAR_LENGTHS ? lengths_domain(op->in[CLEAR_X]) : (Interval){0};
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const char *x = onnx_input(onnx, op->in[CLEAR_X]);
    const char *present = ONNX_NODE(onnx, "Unsqueeze", {onnx_present(onnx), ONNX_LIST(onnx, 2)});
    return onnx_usual(op->out[0], ONNX_NODE(onnx, "Where", {present, x, onnx_number(onnx, 0)}));
}

static const OpSample samples[] = {
    {.in = {{DIMS(5, 3, 7)}, {DIMS(5), DTYPE_I32, 1, 4}}},
    {.in = {{DIMS(20, 50, 136)}, {DIMS(20), DTYPE_I32, 1, 51}}},
};

const OpType clear_padding_op = {
    .name = "clear_padding",
    .infer = infer_same_shape,
    .gradient = gradient,
    .reference = reference,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .domain = domain,
    .in_place = true,
};
