#include "core/ops/concat.h"

#include <limits.h>

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    int64_t width = (int64_t)tensor_width(op->in[0]) + tensor_width(op->in[1]);
    if (width > INT_MAX)
        return refuse("the result is past the limit of 2^31 elements");
    out[0] = tensor_like(op->in[0]);
    out[0].shape.dims[out[0].shape.rank - 1] = (int)width;
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    (void)forward;
    return (Op){.type = &concat_backward_op, .in = {output_gradient}};
}

// Where value `index` of the first or second part lies in the whole.
static int64_t place_in(const Tensor *whole, const Tensor *part, bool second, int64_t index) {
    int width = tensor_width(part);
    return index / width * tensor_width(whole) + (second ? tensor_width(whole) - width : 0) + index % width;
}

static void forward(const Op *op, const Operands *data) {
    double *y = data->out[0];
    for (int part = 0; part < 2; part++)
        for (int64_t i = 0; i < tensor_count(op->in[part]); i++)
            y[place_in(op->out[0], op->in[part], part, i)] = ((const double *)data->in[part])[i];
}

static void backward(const Op *op, const Operands *data) {
    const double *dy = data->in[0];
    for (int part = 0; part < 2; part++)
        for (int64_t i = 0; op->out[part] && i < tensor_count(op->out[part]); i++)
            ((double *)data->out[part])[i] = dy[place_in(op->in[0], op->out[part], part, i)];
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const char *a = onnx_input(onnx, op->in[0]), *b = onnx_input(onnx, op->in[1]);
    return onnx_usual(op->out[0],
                      ONNX_NODE(onnx, "Concat", {a, b}, {ONNX_INT("axis", onnx_channel_axis(op->out[0]))}));
}

static const OpSample samples[] = {
    {.in = {{DIMS(3, 1)}, {DIMS(3, 5)}}},
    {.in = {{DIMS(2, 7, 16)}, {DIMS(2, 7, 3)}}},
    {.in = {{DIMS(2, 5, 3, 37)}, {DIMS(2, 5, 3, 19)}}},
    {.in = {{DIMS(7, 20, 20, 16)}, {DIMS(7, 20, 20, 40)}}},
};

const OpType concat_op = {
    .name = "concat",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
    .joins = true,
    .is_stepwise = true,
};

const OpType concat_backward_op = {.name = "concat_backward", .reference = backward, .has_epilogue = true};
