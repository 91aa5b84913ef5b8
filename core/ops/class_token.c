#include "core/ops/class_token.h"

#include <limits.h>

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    out[0] = tensor_like(op->in[CLASS_TOKEN_X]);
    if (out[0].shape.dims[1] == INT_MAX)
        return refuse("the result is past the limit of 2^31 elements");
    out[0].shape.dims[1]++;
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    (void)forward;
    return (Op){.type = &class_token_backward_op, .in = {output_gradient}};
}

// Where value `index` of y lies in x, or -1 for one of the token.
static int64_t place_in_x(const Tensor *y, int64_t index) {
    const int64_t width = tensor_width(y), size = y->shape.dims[1] * width;
    return index % size < width ? -1 : index - (index / size + 1) * width;
}

static void forward(const Op *op, const Operands *data) {
    const double *x = data->in[CLASS_TOKEN_X], *weight = data->in[CLASS_TOKEN_WEIGHT];
    double *y = data->out[0];
    for (int64_t i = 0; i < tensor_count(op->out[0]); i++) {
        const int64_t place = place_in_x(op->out[0], i);
        y[i] = place < 0 ? weight[i % tensor_width(op->out[0])] : x[place];
    }
}

static void backward(const Op *op, const Operands *data) {
    const double *dy = data->in[0];
    double *dx = data->out[CLASS_TOKEN_X], *dweight = data->out[CLASS_TOKEN_WEIGHT];
    for (int64_t i = 0; i < tensor_count(op->in[0]); i++) {
        const int64_t place = place_in_x(op->in[0], i);
        if (place < 0 && dweight)
            dweight[i % tensor_width(op->in[0])] += dy[i];
        else if (place >= 0 && dx)
            dx[place] = dy[i];
    }
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const char *x = onnx_input(onnx, op->in[CLASS_TOKEN_X]);
    const char *batch = ONNX_NODE(onnx, "Shape", {x}, {ONNX_INT("end", 1)});
    const char *sizes = ONNX_NODE(onnx, "Concat", {batch, ONNX_LIST(onnx, 1, tensor_width(op->out[0]))},
                                  {ONNX_INT("axis", 0)});
    const char *tokens = ONNX_NODE(onnx, "Expand", {onnx_input(onnx, op->in[CLASS_TOKEN_WEIGHT]), sizes});
    return onnx_usual(op->out[0], ONNX_NODE(onnx, "Concat", {tokens, x}, {ONNX_INT("axis", 1)}));
}

static const OpSample samples[] = {
    {.in = {{DIMS(1, 1, 1)}, {DIMS(1)}}},
    {.in = {{DIMS(3, 7, 21)}, {DIMS(21)}}},
    {.in = {{DIMS(20, 49, 136)}, {DIMS(136)}}},
};

const OpType class_token_op = {
    .name = "class_token",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
};

const OpType class_token_backward_op = {.name = "class_token_backward", .reference = backward};
