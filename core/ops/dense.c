#include "core/ops/dense.h"

Op linear_gradient(const OpType *backward, const Op *forward, Tensor *output_gradient) {
    return (Op){.type = backward,
                .attributes = forward->attributes,
                .in = {output_gradient, forward->in[LINEAR_X], forward->in[LINEAR_WEIGHT]}};
}

double linear_flops(const Op *op) {
    return 2.0 * (double)tensor_rows(op->out[0]) * (double)tensor_count(op->in[LINEAR_WEIGHT]);
}

double linear_backward_flops(const Op *op) {
    int products = (op->out[LINEAR_X] != NULL) + (op->out[LINEAR_WEIGHT] != NULL);
    return 2.0 * products * (double)tensor_rows(op->in[LINEAR_BACKWARD_DY]) *
           (double)tensor_count(linear_backward_weight(op));
}

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    out[0] = tensor_like(op->in[LINEAR_X]);
    out[0].shape.dims[out[0].shape.rank - 1] = op->in[LINEAR_WEIGHT]->shape.dims[0];
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return linear_gradient(&dense_backward_op, forward, output_gradient);
}

static void forward(const Op *op, const Operands *data) {
    const double *x = data->in[LINEAR_X], *weight = data->in[LINEAR_WEIGHT], *bias = data->in[LINEAR_BIAS];
    double *y = data->out[0];
    int64_t rows = tensor_rows(op->out[0]), units = tensor_width(op->out[0]),
            features = tensor_width(op->in[0]);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t unit = 0; unit < units; unit++) {
            double sum = bias ? bias[unit] : 0;
            for (int64_t i = 0; i < features; i++)
                sum += x[row * features + i] * weight[unit * features + i];
            y[row * units + unit] = sum;
        }
}

static void backward(const Op *op, const Operands *data) {
    const double *dy = data->in[LINEAR_BACKWARD_DY], *x = data->in[LINEAR_BACKWARD_X];
    const double *weight = data->in[LINEAR_BACKWARD_WEIGHT];
    double *dx = data->out[LINEAR_X], *dweight = data->out[LINEAR_WEIGHT], *dbias = data->out[LINEAR_BIAS];
    int64_t rows = tensor_rows(op->in[LINEAR_BACKWARD_DY]), units = tensor_width(op->in[LINEAR_BACKWARD_DY]);
    int64_t features = tensor_width(op->in[LINEAR_BACKWARD_X]);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t unit = 0; unit < units; unit++) {
            double slope = dy[row * units + unit];
            for (int64_t i = 0; dx && i < features; i++)
                dx[row * features + i] += slope * weight[unit * features + i];
            for (int64_t i = 0; dweight && i < features; i++)
                dweight[unit * features + i] += slope * x[row * features + i];
            if (dbias)
                dbias[unit] += slope;
        }
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const char *x = onnx_in_form(onnx, op->in[LINEAR_X], onnx_rows(op->in[LINEAR_X], NULL));
    const char *weight = onnx_input(onnx, op->in[LINEAR_WEIGHT]),
               *bias = onnx_input(onnx, op->in[LINEAR_BIAS]);
    return onnx_rows(op->out[0], ONNX_NODE(onnx, "Gemm", {x, weight, bias}, {ONNX_INT("transB", 1)}));
}

#define DENSE(rows, features, units)                                             \
    {                                                                            \
        .in = { {DIMS(rows, features)}, {DIMS(units, features)}, {DIMS(units)} } \
    }

#define PADDED(time, features, units)                                                                  \
    {                                                                                                  \
        &(DenseAttributes){true}, {{DIMS(9, time, features)}, {DIMS(units, features)}, {DIMS(units)}}, \
            .has_zero_rows = true                                                                      \
    }

static const OpSample samples[] = {
    DENSE(1, 1, 1),
    DENSE(1, 300, 70),
    DENSE(10, 50, 33),
    DENSE(32, 32, 2),
    DENSE(2050, 50, 32),
    DENSE(515, 784, 32),
    DENSE(37, 1100, 523),
    DENSE(600, 300, 270),
    DENSE(270, 130, 256),
    {.in = {{DIMS(3, 7, 5)}, {DIMS(12, 5)}}},
    PADDED(3, 5, 7),
    PADDED(70, 130, 200),
    PADDED(12, 400, 300),
    {&(DenseAttributes){.reads_states = true}, {{DIMS(261, 131)}, {DIMS(277, 131)}, {DIMS(277)}}},
    {&(DenseAttributes){true, true},
     {{DIMS(9, 31, 259)}, {DIMS(130, 259)}, {DIMS(130)}},
     .has_zero_rows = true},
};

const OpType dense_op = {
    .name = "dense",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .flops = linear_flops,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
    .is_linear = true,
    .is_stepwise = true,
};

const OpType dense_backward_op = {
    .name = "dense_backward",
    .reference = backward,
    .flops = linear_backward_flops,
    .has_epilogue = true,
    .is_linear = true,
};
