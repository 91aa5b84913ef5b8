#include "core/ops/bias.h"

// Both ops are made after autodiff, from dense and convolution, whose samples test them.

static void forward(const Op *op, const Operands *data) {
    const double *x = data->in[BIAS_X], *bias = data->in[BIAS_VALUES];
    double *y = data->out[0];
    for (int64_t i = 0; i < tensor_count(op->in[BIAS_X]); i++)
        y[i] = x[i] + bias[i % tensor_width(op->in[BIAS_X])];
}

static void backward(const Op *op, const Operands *data) {
    const double *dy = data->in[0];
    double *gradient = data->out[BIAS_VALUES];
    for (int64_t i = 0; i < tensor_count(op->in[0]); i++)
        gradient[i % tensor_width(op->in[0])] += dy[i];
}

const OpType bias_op = {
    .name = "bias",
    .reference = forward,
    .has_epilogue = true,
    .in_place = true,
};

const OpType bias_backward_op = {.name = "bias_backward", .reference = backward};
