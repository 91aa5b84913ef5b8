#include "core/ops/multiply.h"

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &multiply_backward_op, .in = {output_gradient, forward->in[0], forward->in[1]}};
}

// The value of `b` that value `index` of `a` meets.
static int64_t partner(const Tensor *a, const Tensor *b, int64_t index) {
    int width = tensor_width(a);
    return index / width / multiply_places(a, b) * width + index % width;
}

static void forward(const Op *op, const Operands *data) {
    const double *a = data->in[0], *b = data->in[1];
    for (int64_t i = 0; i < tensor_count(op->in[0]); i++)
        ((double *)data->out[0])[i] = a[i] * b[partner(op->in[0], op->in[1], i)];
}

static void backward(const Op *op, const Operands *data) {
    const double *dy = data->in[MULTIPLY_BACKWARD_DY], *a = data->in[MULTIPLY_BACKWARD_A],
                 *b = data->in[MULTIPLY_BACKWARD_B];
    double *da = data->out[0], *db = data->out[1];
    for (int64_t i = 0; i < tensor_count(op->in[0]); i++) {
        int64_t j = partner(op->in[MULTIPLY_BACKWARD_A], op->in[MULTIPLY_BACKWARD_B], i);
        if (da)
            da[i] = dy[i] * b[j];
        if (db)
            db[j] += dy[i] * a[i];
    }
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    OnnxValue form = onnx_usual(op->in[0], NULL);
    for (int axis = 1; op->in[1]->shape.rank == 2 && axis < form.shape.rank; axis++)
        form.shape.dims[axis] = axis == onnx_channel_axis(op->in[0]) ? form.shape.dims[axis] : 1;
    const char *a = onnx_input(onnx, op->in[0]), *b = onnx_in_form(onnx, op->in[1], form);
    return onnx_usual(op->out[0], ONNX_NODE(onnx, "Mul", {a, b}));
}

static const OpSample samples[] = {
    {.in = {{DIMS(3, 5)}, {DIMS(3, 5)}}},
    {.in = {{DIMS(9, 20, 20, 40)}, {DIMS(9, 20, 20, 40)}}},
    {.in = {{DIMS(4, 7, 21)}, {DIMS(4, 21)}}},
    {.in = {{DIMS(5, 14, 14, 200)}, {DIMS(5, 200)}}},
    {.in = {{DIMS(2, 3, 3, 1100)}, {DIMS(2, 1100)}}},
    {.in = {{DIMS(1, 40, 50, 3)}, {DIMS(1, 3)}}},
};

const OpType multiply_op = {
    .name = "multiply",
    .infer = infer_same_shape,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
    .in_place = true,
    .joins = true,
    .is_stepwise = true,
};

const OpType multiply_backward_op = {
    .name = "multiply_backward",
    .reference = backward,
    .has_epilogue = true,
    .in_place = true,
};
