#include "core/ops/batch_norm.h"

#include <math.h>

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    out[NORM_Y] = tensor_like(op->in[NORM_X]);
    if (op->training)
        out[NORM_SAVED].shape = (Shape)DIMS(2, tensor_width(op->in[NORM_X]));
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){
        .type = &batch_norm_backward_op,
        .in = {output_gradient, forward->in[NORM_X], forward->in[NORM_WEIGHT], forward->out[NORM_SAVED]}};
}

static void forward(const Op *op, const Operands *data) {
    const BatchNormAttributes *norm = op->attributes;
    const double *x = data->in[NORM_X], *weight = data->in[NORM_WEIGHT], *bias = data->in[NORM_BIAS];
    double *running_mean = data->in[NORM_RUNNING_MEAN], *running_variance = data->in[NORM_RUNNING_VARIANCE];
    double *y = data->out[NORM_Y], *saved = data->out[NORM_SAVED], rows = (double)tensor_rows(op->in[NORM_X]);
    int64_t count = tensor_count(op->in[NORM_X]), channels = tensor_width(op->in[NORM_X]);
    for (int64_t c = 0; c < channels; c++) {
        double mean = running_mean[c], variance = running_variance[c];
        if (op->training) {
            mean = variance = 0;
            for (int64_t i = c; i < count; i += channels)
                mean += x[i] / rows;
            for (int64_t i = c; i < count; i += channels)
                variance += (x[i] - mean) * (x[i] - mean) / rows;
            running_mean[c] += norm->momentum * (mean - running_mean[c]);
            running_variance[c] += norm->momentum * (variance * rows / (rows - 1) - running_variance[c]);
            saved[c] = mean;
            saved[channels + c] = 1 / sqrt(variance + norm->eps);
        }
        for (int64_t i = c; i < count; i += channels)
            y[i] = (x[i] - mean) / sqrt(variance + norm->eps) * (weight ? weight[c] : 1) + bias[c];
    }
}

static void backward(const Op *op, const Operands *data) {
    const double *dy = data->in[NORM_BACKWARD_DY], *x = data->in[NORM_BACKWARD_X];
    const double *weight = data->in[NORM_BACKWARD_WEIGHT], *saved = data->in[NORM_BACKWARD_SAVED];
    double *dx = data->out[NORM_X], *dweight = data->out[NORM_WEIGHT], *dbias = data->out[NORM_BIAS];
    int64_t count = tensor_count(op->in[0]), channels = tensor_width(op->in[0]);
    double rows = (double)tensor_rows(op->in[0]);
    for (int64_t c = 0; c < channels; c++) {
        double mean = saved[c], inverse_std = saved[channels + c], sum = 0, product = 0;
        for (int64_t i = c; i < count; i += channels) {
            sum += dy[i];
            product += dy[i] * (x[i] - mean) * inverse_std;
        }
        for (int64_t i = c; dx && i < count; i += channels)
            dx[i] = (dy[i] - (sum + (x[i] - mean) * inverse_std * product) / rows) * inverse_std *
                    (weight ? weight[c] : 1);
        if (dweight)
            dweight[c] = product;
        if (dbias)
            dbias[c] = sum;
    }
}

static Interval domain(const Op *op, int slot) {
    (void)op;
    return slot == NORM_RUNNING_VARIANCE ? (Interval){0.5, 2} : (Interval){0};
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const BatchNormAttributes *norm = op->attributes;
    const Tensor *x = op->in[NORM_X];
    OnnxValue y = x->shape.rank == 4 ? onnx_usual(x, NULL) : onnx_rows(x, NULL);
    OnnxNode node = {"BatchNormalization", {onnx_in_form(onnx, x, y)}, {ONNX_FLOAT("epsilon", norm->eps)}};
    for (int slot = NORM_WEIGHT; slot <= NORM_RUNNING_VARIANCE; slot++)
        node.inputs[slot] = op->in[slot] ? onnx_input(onnx, op->in[slot])
                                         : onnx_filled(onnx, (Shape)DIMS(tensor_width(x)), 1);
    y.name = onnx_node(onnx, &node);
    return y;
}

static const BatchNormAttributes usual = {0.1F, 1e-5F};

#define STATE(channels)                       \
    {DIMS(channels)}, {DIMS(channels)}, {     \
        DIMS(channels), .low = 0.5, .high = 2 \
    }

static const OpSample samples[] = {
    {&usual, {{DIMS(6, 33)}, {DIMS(33)}, STATE(33)}},
    {&usual, {{DIMS(16, 12, 12, 64)}, {DIMS(64)}, STATE(64)}},
    {&usual, {{DIMS(5, 9, 7, 150)}, {DIMS(150)}, STATE(150)}, .evaluating = true},
    {&(BatchNormAttributes){0.4F, 1e-3F}, {{DIMS(70, 11, 13, 5)}, [NORM_BIAS] = STATE(5)}},
    {&usual, {{DIMS(40, 1100)}, {DIMS(1100)}, STATE(1100)}},
    // A mean far from zero, where a plain sum of squares would lose the variance.
    {&usual, {{DIMS(8, 16, 16, 20), .low = 29, .high = 31}, {DIMS(20)}, STATE(20)}},
};

const OpType batch_norm_op = {
    .name = "batch_norm",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
    .in_place = true,
    .domain = domain,
    .rewrites = SLOT(NORM_RUNNING_MEAN) | SLOT(NORM_RUNNING_VARIANCE),
};

const OpType batch_norm_backward_op = {
    .name = "batch_norm_backward",
    .reference = backward,
    .has_epilogue = true,
    .in_place = true,
};
