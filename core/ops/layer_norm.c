#include "core/ops/layer_norm.h"

#include <math.h>

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    out[NORM_Y] = tensor_like(op->in[NORM_X]);
    if (op->training)
        out[NORM_SAVED].shape = (Shape)DIMS((int)tensor_rows(op->in[NORM_X]), 2);
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){
        .type = &layer_norm_backward_op,
        .attributes = forward->attributes,
        .in = {output_gradient, forward->in[NORM_X], forward->in[NORM_WEIGHT], forward->out[NORM_SAVED]}};
}

static void forward(const Op *op, const Operands *data) {
    const LayerNormAttributes *norm = op->attributes;
    const double *x = data->in[NORM_X], *weight = data->in[NORM_WEIGHT], *bias = data->in[NORM_BIAS];
    double *y = data->out[NORM_Y], *saved = data->out[NORM_SAVED];
    const int width = tensor_width(op->in[NORM_X]);
    for (int64_t row = 0; row < tensor_rows(op->in[NORM_X]); row++, x += width, y += width) {
        double mean = 0, variance = 0;
        for (int i = 0; !norm->is_rms && i < width; i++)
            mean += x[i] / width;
        for (int i = 0; i < width; i++)
            variance += (x[i] - mean) * (x[i] - mean) / width;
        double inverse_std = 1 / sqrt(variance + norm->eps);
        for (int i = 0; i < width; i++)
            y[i] = (x[i] - mean) * inverse_std * weight[i] + (bias ? bias[i] : 0);
        if (saved) {
            saved[2 * row] = mean;
            saved[2 * row + 1] = inverse_std;
        }
    }
}

static void backward(const Op *op, const Operands *data) {
    const LayerNormAttributes *norm = op->attributes;
    const double *dy = data->in[NORM_BACKWARD_DY], *x = data->in[NORM_BACKWARD_X];
    const double *weight = data->in[NORM_BACKWARD_WEIGHT], *saved = data->in[NORM_BACKWARD_SAVED];
    double *dx = data->out[NORM_X], *dweight = data->out[NORM_WEIGHT], *dbias = data->out[NORM_BIAS];
    const int width = tensor_width(op->in[0]);
    for (int64_t row = 0; row < tensor_rows(op->in[0]); row++, x += width, dy += width) {
        double mean = saved[2 * row], inverse_std = saved[2 * row + 1], sum = 0, product = 0;
        for (int i = 0; i < width; i++) {
            sum += norm->is_rms ? 0 : dy[i] * weight[i];
            product += dy[i] * weight[i] * (x[i] - mean) * inverse_std;
        }
        for (int i = 0; i < width; i++) {
            double normal = (x[i] - mean) * inverse_std;
            if (dx)
                dx[row * width + i] = (dy[i] * weight[i] - (sum + normal * product) / width) * inverse_std;
            if (dweight)
                dweight[i] += dy[i] * normal;
            if (dbias)
                dbias[i] += dy[i];
        }
    }
}

// ONNX has a node for it only from opset 23. These are in the order that runtimes recognise and fuse.
static const char *rms_to_onnx(Onnx *onnx, const char *x, const char *weight, float eps) {
    const char *squares = ONNX_NODE(onnx, "Pow", {x, onnx_number(onnx, 2)});
    const char *mean = ONNX_NODE(onnx, "ReduceMean", {squares}, {ONNX_INTS("axes", -1)});
    const char *raised = ONNX_NODE(onnx, "Add", {mean, onnx_number(onnx, eps)});
    const char *root = ONNX_NODE(onnx, "Sqrt", {raised});
    return ONNX_NODE(onnx, "Mul", {ONNX_NODE(onnx, "Div", {x, root}), weight});
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const LayerNormAttributes *norm = op->attributes;
    const Tensor *x = op->in[NORM_X];
    OnnxValue y = x->shape.rank == 4 ? onnx_rows(x, NULL) : onnx_usual(x, NULL);
    const char *rows = onnx_in_form(onnx, x, y), *weight = onnx_input(onnx, op->in[NORM_WEIGHT]);
    y.name = norm->is_rms
                 ? rms_to_onnx(onnx, rows, weight, norm->eps)
                 : ONNX_NODE(onnx, "LayerNormalization", {rows, weight, onnx_input(onnx, op->in[NORM_BIAS])},
                             {ONNX_FLOAT("epsilon", norm->eps)});
    return y;
}

static const LayerNormAttributes usual = {1e-5F}, rms = {1e-6F, true};

static const OpSample samples[] = {
    {&usual, {{DIMS(6, 33)}, {DIMS(33)}, {DIMS(33)}}},
    {&usual, {{DIMS(12, 64, 128)}, {DIMS(128)}, {DIMS(128)}}},
    {&usual, {{DIMS(5, 9, 150)}, {DIMS(150)}, {DIMS(150)}}, .evaluating = true},
    {&(LayerNormAttributes){1e-2F}, {{DIMS(30, 11, 13, 5)}, {DIMS(5)}, {DIMS(5)}}},
    {&usual, {{DIMS(70, 1100)}, {DIMS(1100)}, {DIMS(1100)}}},
    // A mean far from zero, where a plain sum of squares would lose the variance.
    {&usual, {{DIMS(8, 16, 40), .low = 29, .high = 31}, {DIMS(40)}, {DIMS(40)}}},
    {&rms, {{DIMS(6, 33), .low = -1, .high = 3}, {DIMS(33)}}},
    {&rms, {{DIMS(5, 60, 72)}, {DIMS(72)}}},
    {&rms, {{DIMS(2, 3, 4, 21)}, {DIMS(21)}}, .evaluating = true},
};

const OpType layer_norm_op = {
    .name = "layer_norm",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
    .in_place = true,
    .is_stepwise = true,
};

const OpType layer_norm_backward_op = {
    .name = "layer_norm_backward",
    .reference = backward,
    .has_epilogue = true,
    .in_place = true,
};
