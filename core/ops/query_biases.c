#include "core/ops/query_biases.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    out[0] = tensor_like(op->in[QUERY_X]);
    out[0].shape.dims[2] *= 2;
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    (void)forward;
    return (Op){.type = &query_biases_backward_op, .in = {output_gradient}};
}

static void forward(const Op *op, const Operands *data) {
    const int64_t width = tensor_width(op->in[QUERY_X]);
    const double *x = data->in[QUERY_X];
    double *y = data->out[0];
    for (int64_t row = 0; row < tensor_rows(op->in[QUERY_X]); row++)
        for (int slot = QUERY_U; slot <= QUERY_V; slot++)
            for (int64_t i = 0; i < width; i++)
                *y++ = x[row * width + i] + ((const double *)data->in[slot])[i];
}

static void backward(const Op *op, const Operands *data) {
    const int64_t width = tensor_width(op->in[0]) / 2;
    const double *dy = data->in[0];
    double *dx = data->out[QUERY_X];
    for (int64_t row = 0; row < tensor_rows(op->in[0]); row++)
        for (int slot = QUERY_U; slot <= QUERY_V; slot++)
            for (int64_t i = 0; i < width; i++, dy++) {
                if (dx)
                    dx[row * width + i] += *dy;
                if (data->out[slot])
                    ((double *)data->out[slot])[i] += *dy;
            }
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const char *x = onnx_input(onnx, op->in[QUERY_X]);
    const char *for_keys = ONNX_NODE(onnx, "Add", {x, onnx_input(onnx, op->in[QUERY_U])});
    const char *for_positions = ONNX_NODE(onnx, "Add", {x, onnx_input(onnx, op->in[QUERY_V])});
    return onnx_usual(op->out[0],
                      ONNX_NODE(onnx, "Concat", {for_keys, for_positions}, {ONNX_INT("axis", 2)}));
}

static const OpSample samples[] = {
    {.in = {{DIMS(1, 1, 1)}, {DIMS(1)}, {DIMS(1)}}},
    {.in = {{DIMS(3, 7, 21)}, {DIMS(21)}, {DIMS(21)}}},
    {.in = {{DIMS(9, 64, 136)}, {DIMS(136)}, {DIMS(136)}}},
};

const OpType query_biases_op = {
    .name = "query_biases",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
};

const OpType query_biases_backward_op = {.name = "query_biases_backward", .reference = backward};
