#include "core/ops/member_scale.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    out[0] = tensor_like(op->in[MEMBER_X]);
    out[0].shape.dims[1] = op->training ? 1 : (int)tensor_rows(op->in[MEMBER_FACTORS]);
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &member_scale_backward_op,
                .in = {output_gradient, forward->in[MEMBER_FACTORS], forward->in[MEMBER_X]}};
}

// Where the factor for y[index] lies.
static int64_t factor_at(const Op *op, const Operands *data, int64_t index) {
    const int members = (int)tensor_rows(op->in[MEMBER_FACTORS]), width = tensor_width(op->in[0]);
    return (index + (op->training ? (int64_t)first_member(data->step, members) * width : 0)) %
           tensor_count(op->in[MEMBER_FACTORS]);
}

static void forward(const Op *op, const Operands *data) {
    const double *x = data->in[MEMBER_X], *factors = data->in[MEMBER_FACTORS];
    const int64_t width = tensor_width(op->in[0]), copies = tensor_rows(op->out[0]) / tensor_rows(op->in[0]);
    double *y = data->out[0];
    for (int64_t i = 0; i < tensor_count(op->out[0]); i++)
        y[i] = x[i / width / copies * width + i % width] * factors[factor_at(op, data, i)];
}

static void backward(const Op *op, const Operands *data) {
    const double *dy = data->in[0], *x = data->in[MEMBER_BACKWARD_X];
    double *dfactors = data->out[MEMBER_FACTORS];
    for (int64_t i = 0; dfactors && i < tensor_count(op->in[0]); i++)
        dfactors[factor_at(op, data, i)] += dy[i] * x[i];
    if (data->out[MEMBER_X])
        forward(op, data);
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    return onnx_usual(op->out[0], ONNX_NODE(onnx, "Mul",
                                            {onnx_input(onnx, op->in[MEMBER_X]),
                                             onnx_input(onnx, op->in[MEMBER_FACTORS])}));
}

static const OpSample samples[] = {
    {.in = {{DIMS(3, 1, 5)}, {DIMS(7, 5)}}},
    {.in = {{DIMS(700, 1, 200)}, {DIMS(16, 200)}}},
    {.in = {{DIMS(9, 1, 37)}, {DIMS(4, 37)}}, .evaluating = true},
    {.in = {{DIMS(90, 6, 64)}, {DIMS(6, 64)}}, .evaluating = true},
};

const OpType member_scale_op = {
    .name = "member_scale",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
};

const OpType member_scale_backward_op = {
    .name = "member_scale_backward",
    .reference = backward,
    .has_epilogue = true,
    .in_place = true,
};
