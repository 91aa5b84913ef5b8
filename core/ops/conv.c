#include "core/ops/conv.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    if (!window_infer(op->attributes, op->in[LINEAR_X], &out[0]))
        return false;
    out[0].shape.dims[3] = op->in[LINEAR_WEIGHT]->shape.dims[0];
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return linear_gradient(&conv_backward_op, forward, output_gradient);
}

// Called for each run of `depth` products: y[y_at] sums x[x_at + i] * weight[weight_at + i].
typedef void Visitor(const Operands *data, int64_t y_at, int64_t x_at, int64_t weight_at, int depth);

static void visit_products(Convolution conv, const Operands *data, Visitor *visit) {
    int filters = tensor_width(conv.y), channels = tensor_width(conv.x), depth = tensor_width(conv.weight);
    int taps = conv.window->kernel[0] * conv.window->kernel[1];
    for (int64_t y_row = 0; y_row < tensor_rows(conv.y); y_row++)
        for (int tap = 0; tap < taps; tap++) {
            int64_t x_row = window_source_row(conv.window, conv.x, conv.y, y_row, tap);
            for (int64_t filter = 0; x_row >= 0 && filter < filters; filter++) {
                int64_t group = filter / (filters / conv.groups);
                visit(data, y_row * filters + filter, x_row * channels + group * depth,
                      (filter * taps + tap) * depth, depth);
            }
        }
}

static void visit_forward(const Operands *data, int64_t y_at, int64_t x_at, int64_t weight_at, int depth) {
    const double *x = data->in[LINEAR_X], *weight = data->in[LINEAR_WEIGHT];
    double sum = 0;
    for (int i = 0; i < depth; i++)
        sum += x[x_at + i] * weight[weight_at + i];
    ((double *)data->out[0])[y_at] += sum;
}

static void forward(const Op *op, const Operands *data) {
    const double *bias = data->in[LINEAR_BIAS];
    for (int64_t i = 0; bias && i < tensor_count(op->out[0]); i++)
        ((double *)data->out[0])[i] = bias[i % tensor_width(op->out[0])];
    visit_products(convolution_of(op, false), data, visit_forward);
}

static void visit_backward(const Operands *data, int64_t y_at, int64_t x_at, int64_t weight_at, int depth) {
    const double *x = data->in[LINEAR_BACKWARD_X], *weight = data->in[LINEAR_BACKWARD_WEIGHT];
    double *dx = data->out[LINEAR_X], *dweight = data->out[LINEAR_WEIGHT];
    double slope = ((const double *)data->in[LINEAR_BACKWARD_DY])[y_at];
    for (int i = 0; dx && i < depth; i++)
        dx[x_at + i] += slope * weight[weight_at + i];
    for (int i = 0; dweight && i < depth; i++)
        dweight[weight_at + i] += slope * x[x_at + i];
}

static void backward(const Op *op, const Operands *data) {
    Convolution conv = convolution_of(op, true);
    const double *dy = data->in[LINEAR_BACKWARD_DY];
    double *dbias = data->out[LINEAR_BIAS];
    for (int64_t i = 0; dbias && i < tensor_count(conv.y); i++)
        dbias[i % tensor_width(conv.y)] += dy[i];
    visit_products(conv, data, visit_backward);
}

#define CONV(n, h, w, channels, filters, kernel, stride, padding)                   \
    {                                                                               \
        &(Window)SQUARE_WINDOW(kernel, stride, padding), {                          \
            {DIMS(n, h, w, channels)}, {DIMS(filters, kernel, kernel, channels)}, { \
                DIMS(filters)                                                       \
            }                                                                       \
        }                                                                           \
    }

static const OpSample samples[] = {
    // 3x3: whole and ragged tiles, many tiles for few weights and the reverse, and tiny maps.
    CONV(2, 8, 8, 32, 64, 3, 1, 1),
    CONV(3, 13, 11, 37, 67, 3, 1, 0),
    CONV(2, 5, 6, 17, 19, 3, 1, 2),
    CONV(21, 16, 20, 16, 24, 3, 1, 1),
    CONV(9, 24, 24, 130, 16, 3, 1, 1),
    CONV(5, 4, 4, 200, 270, 3, 1, 1),
    CONV(7, 2, 2, 150, 290, 3, 1, 1),
    CONV(3, 3, 3, 24, 16, 3, 1, 1),
    CONV(4, 1, 1, 40, 33, 3, 1, 1),
    CONV(1, 4, 4, 16, 16, 3, 1, 4),
    // 5x5.
    CONV(3, 15, 15, 32, 48, 5, 1, 2),
    CONV(2, 7, 9, 19, 70, 5, 1, 0),
    CONV(2, 3, 3, 130, 140, 5, 1, 2),
    // First layers.
    CONV(9, 32, 32, 3, 64, 3, 1, 1),
    CONV(4, 28, 28, 1, 37, 5, 1, 2),
    CONV(2, 30, 23, 3, 16, 7, 2, 3),
    CONV(3, 9, 9, 3, 24, 2, 1, 0),
    // Strides and 1x1.
    CONV(5, 16, 16, 32, 80, 3, 2, 1),
    CONV(3, 9, 7, 21, 18, 3, 2, 0),
    CONV(4, 8, 8, 64, 96, 1, 2, 0),
    CONV(2, 7, 7, 70, 20, 1, 1, 0),
    CONV(2, 11, 10, 20, 20, 2, 3, 1),
    // Uneven padding, a dilated oblong kernel, groups, depthwise.
    {&(Window){{3, 3}, {2, 2}, {1, 1}, {0, 0}, {1, 1}}, {{DIMS(2, 8, 8, 16)}, {DIMS(16, 3, 3, 16)}}},
    {&(Window){{1, 3}, {2, 1}, {2, 2}, {0, 1}, {0, 1}},
     {{DIMS(2, 11, 9, 67)}, {DIMS(5, 1, 3, 67)}, {DIMS(5)}}},
    {&(Window)SQUARE_WINDOW(3, 1, 0), {{DIMS(2, 6, 6, 24)}, {DIMS(12, 3, 3, 8)}, {DIMS(12)}}},
    {&(Window)SQUARE_WINDOW(3, 2, 1), {{DIMS(2, 9, 9, 24)}, {DIMS(24, 3, 3, 1)}, {DIMS(24)}}},
};

const OpType conv_op = {
    .name = "conv",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .flops = linear_flops,
    OP_SAMPLES(samples),
    .has_epilogue = true,
};

const OpType conv_backward_op = {
    .name = "conv_backward",
    .reference = backward,
    .flops = linear_backward_flops,
    .has_epilogue = true,
};
