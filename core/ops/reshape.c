#include "core/ops/reshape.h"

// Both ops are undone by another of their kind, whose output autodiff shapes like the forward input.
static Op inverse(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = forward->type, .in = {output_gradient}};
}

static bool infer_reshape(const Op *op, Tensor out[OP_OUTPUTS]) {
    out[0] = tensor_like(op->in[0]);
    out[0].shape = *(const Shape *)op->attributes;
    out[0].shape.dims[0] = op->in[0]->shape.dims[0];
    for (int axis = 1; axis < out[0].shape.rank; axis++)
        if (out[0].shape.dims[axis] == -1)
            out[0].shape.dims[axis] = (int)(tensor_count(op->in[0]) / -tensor_count(&out[0]));
    return true;
}

// Values that lie channels first can stay so for as long as the channels are the same.
static OnnxValue reshape_to_onnx(const Op *op, Onnx *onnx) {
    OnnxValue value = onnx_held(onnx, op->in[0]);
    if (!value.channels_first || tensor_width(op->in[0]) == tensor_width(op->out[0]))
        return value;
    OnnxValue flat = {.shape = DIMS(0, (int)tensor_count(op->in[0]))};
    flat.name = onnx_in_form(onnx, op->in[0], flat);
    return flat;
}

const OpType reshape_op = {
    .name = "reshape", .infer = infer_reshape, .gradient = inverse, .onnx = reshape_to_onnx, .is_view = true};

static bool infer_transpose(const Op *op, Tensor out[OP_OUTPUTS]) {
    const int *dims = op->in[0]->shape.dims;
    out[0] = tensor_like(op->in[0]);
    out[0].shape = (Shape)DIMS(dims[0], dims[2], dims[1]);
    return true;
}

static void transpose(const Op *op, const Operands *data) {
    const int *dims = op->in[0]->shape.dims;
    const double *x = data->in[0];
    double *y = data->out[0];
    for (int64_t n = 0; n < dims[0]; n++)
        for (int row = 0; row < dims[1]; row++)
            for (int column = 0; column < dims[2]; column++)
                y[(n * dims[2] + column) * dims[1] + row] = x[(n * dims[1] + row) * dims[2] + column];
}

// Values that lie channels first are the result already.
static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    OnnxValue value = onnx_held(onnx, op->in[0]);
    if (value.channels_first)
        return (OnnxValue){value.name, value.shape};
    return onnx_usual(op->out[0], ONNX_NODE(onnx, "Transpose", {onnx_input(onnx, op->in[0])},
                                            {ONNX_INTS("perm", 0, 2, 1)}));
}

static const OpSample samples[] = {
    {.in = {{DIMS(2, 3, 5)}}},
    {.in = {{DIMS(3, 16, 64)}}},
    {.in = {{DIMS(40, 49, 37)}}},
};

const OpType transpose_op = {
    .name = "transpose",
    .infer = infer_transpose,
    .gradient = inverse,
    .reference = transpose,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
};
