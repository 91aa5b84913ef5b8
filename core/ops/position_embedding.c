#include "core/ops/position_embedding.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    int time = op->in[POSITION_X]->shape.dims[1], longest = op->in[POSITION_WEIGHT]->shape.dims[0];
    return time <= longest || position_is_constant(op)
               ? infer_same_shape(op, out)
               : refuse(
                     "knows %d positions, but gets a sequence of %d steps; for texts, data.context sets that",
                     longest, time);
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){
        .type = &position_embedding_backward_op, .attributes = forward->attributes, .in = {output_gradient}};
}

static void forward(const Op *op, const Operands *data) {
    const double *x = data->in[POSITION_X], *weight = (const double *)data->in[POSITION_WEIGHT] +
                                                      data->step->position * position_stride(op);
    double *y = data->out[0];
    for (int64_t i = 0, used = position_values(op); i < tensor_count(op->in[0]); i++)
        y[i] = x[i] + weight[i % used];
}

static void backward(const Op *op, const Operands *data) {
    const double *dy = data->in[0];
    double *dx = data->out[POSITION_X], *dweight = data->out[POSITION_WEIGHT];
    for (int64_t i = 0, used = position_values(op); i < tensor_count(op->in[0]); i++) {
        if (dx)
            dx[i] = dy[i];
        if (dweight)
            dweight[i % used] += dy[i];
    }
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const char *x = onnx_input(onnx, op->in[POSITION_X]), *zero = ONNX_LIST(onnx, 0);
    const char *sizes = ONNX_NODE(onnx, "Shape", {x});
    const char *time = position_is_constant(op) ? ONNX_LIST(onnx, 1)
                                                : ONNX_NODE(onnx, "Gather", {sizes, ONNX_LIST(onnx, 1)});
    const char *used =
        ONNX_NODE(onnx, "Slice", {onnx_input(onnx, op->in[POSITION_WEIGHT]), zero, time, zero});
    return onnx_usual(op->out[0], ONNX_NODE(onnx, "Add", {x, used}));
}

static const OpSample samples[] = {
    {.in = {{DIMS(1, 1, 1)}, {DIMS(1, 1)}}},
    {.in = {{DIMS(3, 7, 5)}, {DIMS(11, 5)}}},
    {&(PositionAttributes){true}, {{DIMS(3, 7, 20)}, {DIMS(2, 20)}}},
    {.in = {{DIMS(20, 64, 128)}, {DIMS(64, 128)}}},
    {.in = {{DIMS(5, 30, 72)}, {DIMS(200, 72)}}},
};

const OpType position_embedding_op = {
    .name = "position_embedding",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
    .in_place = true,
    .is_stepwise = true,
};

const OpType position_embedding_backward_op = {
    .name = "position_embedding_backward",
    .reference = backward,
    .has_epilogue = true,
    .in_place = true,
};
