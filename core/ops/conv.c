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

// One run of products: `*y` is the sum of x[i] * weight[i].
static void add_run(ConvDirection direction, double *x, double *weight, double *y, int depth) {
    double sum = *y;
    if (direction == CONV_FORWARD)
        for (int i = 0; i < depth; i++)
            sum += x[i] * weight[i];
    else if (direction == CONV_DATA_GRADIENT)
        for (int i = 0; i < depth; i++)
            x[i] += sum * weight[i];
    else
        for (int i = 0; i < depth; i++)
            weight[i] += sum * x[i];
    *y = sum;
}

void conv_reference(Convolution conv, ConvDirection direction, double *x, double *weight, double *y) {
    int filters = tensor_width(conv.y), channels = tensor_width(conv.x), depth = tensor_width(conv.weight);
    int taps = conv.window->kernel[0] * conv.window->kernel[1];
    for (int64_t y_row = 0; y_row < tensor_rows(conv.y); y_row++)
        for (int tap = 0; tap < taps; tap++) {
            int64_t x_row = window_source_row(conv.window, conv.x, conv.y, y_row, tap);
            for (int64_t filter = 0; x_row >= 0 && filter < filters; filter++) {
                int64_t group = filter / (filters / conv.groups);
                add_run(direction, x + x_row * channels + group * depth,
                        weight + (filter * taps + tap) * depth, y + y_row * filters + filter, depth);
            }
        }
}

static void forward(const Op *op, const Operands *data) {
    const double *bias = data->in[LINEAR_BIAS];
    for (int64_t i = 0; bias && i < tensor_count(op->out[0]); i++)
        ((double *)data->out[0])[i] = bias[i % tensor_width(op->out[0])];
    conv_reference(convolution_of(op, false), CONV_FORWARD, data->in[LINEAR_X], data->in[LINEAR_WEIGHT],
                   data->out[0]);
}

static void backward(const Op *op, const Operands *data) {
    Convolution conv = convolution_of(op, true);
    double *dy = data->in[LINEAR_BACKWARD_DY], *dbias = data->out[LINEAR_BIAS];
    for (int64_t i = 0; dbias && i < tensor_count(conv.y); i++)
        dbias[i % tensor_width(conv.y)] += dy[i];
    if (data->out[LINEAR_X])
        conv_reference(conv, CONV_DATA_GRADIENT, data->out[LINEAR_X], data->in[LINEAR_BACKWARD_WEIGHT], dy);
    if (data->out[LINEAR_WEIGHT])
        conv_reference(conv, CONV_WEIGHT_GRADIENT, data->in[LINEAR_BACKWARD_X], data->out[LINEAR_WEIGHT], dy);
}

OnnxNode conv_onnx_node(const Op *op, Onnx *onnx, const char *type, int groups) {
    const Window *window = op->attributes;
    return (OnnxNode){type,
                      {onnx_input(onnx, op->in[LINEAR_X]), onnx_input(onnx, op->in[LINEAR_WEIGHT]),
                       onnx_input(onnx, op->in[LINEAR_BIAS])},
                      {WINDOW_ONNX_ATTRIBUTES(window),
                       ONNX_INTS("dilations", window->dilation[0], window->dilation[1]),
                       ONNX_INT("group", groups)}};
}

// The form [N, C, time] of an image that is one row.
static OnnxValue as_line(const Tensor *image) {
    return (OnnxValue){.shape = DIMS(0, tensor_width(image), image->shape.dims[2]), .channels_first = true};
}

static OnnxValue line_to_onnx(const Op *op, Onnx *onnx) {
    const Convolution conv = convolution_of(op, false);
    const Window *window = conv.window;
    OnnxValue y = as_line(conv.y);
    y.name = ONNX_NODE(onnx, "Conv",
                       {onnx_in_form(onnx, conv.x, as_line(conv.x)), onnx_input(onnx, conv.weight),
                        onnx_input(onnx, op->in[LINEAR_BIAS])},
                       {ONNX_INTS("kernel_shape", window->kernel[1]), ONNX_INTS("strides", window->stride[1]),
                        ONNX_INTS("pads", window->padding[1], window->padding_after[1]),
                        ONNX_INTS("dilations", window->dilation[1]), ONNX_INT("group", conv.groups)});
    return y;
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    if (op->in[LINEAR_WEIGHT]->shape.is_1d)
        return line_to_onnx(op, onnx);
    OnnxNode node = conv_onnx_node(op, onnx, "Conv", convolution_of(op, false).groups);
    return onnx_usual(op->out[0], onnx_node(onnx, &node));
}

#define CONV(n, h, w, channels, filters, kernel, stride, padding)                   \
    {                                                                               \
        &(Window)SQUARE_WINDOW(kernel, stride, padding), {                          \
            {DIMS(n, h, w, channels)}, {DIMS(filters, kernel, kernel, channels)}, { \
                DIMS(filters)                                                       \
            }                                                                       \
        }                                                                           \
    }

// Padded so that stride 1 keeps the size.
#define GROUPED(n, h, w, channels, filters, k, stride, dilation, groups)               \
    {                                                                                  \
        &(Window){{k, k},                                                              \
                  {stride, stride},                                                    \
                  {dilation, dilation},                                                \
                  {(k) / 2 * (dilation), (k) / 2 * (dilation)},                        \
                  {(k) / 2 * (dilation), (k) / 2 * (dilation)}},                       \
        {                                                                              \
            {DIMS(n, h, w, channels)}, {DIMS(filters, k, k, (channels) / (groups))}, { \
                DIMS(filters)                                                          \
            }                                                                          \
        }                                                                              \
    }

static const OpSample samples[] = {
    // 3x3: whole and ragged tiles, many tiles for few weights and the reverse, and tiny maps.
    CONV(2, 8, 8, 32, 64, 3, 1, 1),
    CONV(3, 13, 11, 37, 67, 3, 1, 0),
    CONV(2, 5, 6, 17, 19, 3, 1, 2),
    CONV(21, 16, 20, 16, 24, 3, 1, 1),
    CONV(9, 24, 24, 130, 16, 3, 1, 1),
    CONV(9, 4, 4, 200, 270, 3, 1, 1),
    CONV(7, 2, 2, 150, 290, 3, 1, 1),
    CONV(3, 3, 3, 24, 16, 3, 1, 1),
    CONV(4, 1, 1, 40, 33, 3, 1, 1),
    CONV(1, 4, 4, 16, 16, 3, 1, 4),
    // 5x5.
    CONV(3, 15, 15, 32, 48, 5, 1, 2),
    CONV(2, 7, 9, 19, 70, 5, 1, 0),
    CONV(9, 4, 4, 130, 140, 5, 1, 2),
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
    CONV(6, 30, 30, 16, 72, 1, 1, 0),
    CONV(3, 10, 10, 520, 300, 1, 1, 0),
    CONV(9, 1, 1, 120, 33, 1, 1, 0),
    CONV(1, 35, 34, 2, 3, 33, 1, 0), // too many taps for any kernel but the library's
    // Uneven padding, a dilated oblong kernel, groups, depthwise.
    {&(Window){{3, 3}, {2, 2}, {1, 1}, {0, 0}, {1, 1}}, {{DIMS(2, 8, 8, 16)}, {DIMS(16, 3, 3, 16)}}},
    {&(Window){{1, 3}, {2, 1}, {2, 2}, {0, 1}, {0, 1}},
     {{DIMS(2, 11, 9, 67)}, {DIMS(5, 1, 3, 67)}, {DIMS(5)}}},
    {&(Window)SQUARE_WINDOW(3, 1, 0), {{DIMS(2, 6, 6, 24)}, {DIMS(12, 3, 3, 8)}, {DIMS(12)}}},
    {&(Window)SQUARE_WINDOW(3, 2, 1), {{DIMS(2, 9, 9, 24)}, {DIMS(24, 3, 3, 1)}, {DIMS(24)}}},
    GROUPED(3, 40, 50, 16, 16, 3, 1, 1, 16),
    GROUPED(4, 14, 14, 72, 72, 5, 2, 1, 72),
    GROUPED(2, 6, 19, 21, 21, 5, 1, 1, 21),
    {&(Window){{3, 3}, {2, 2}, {1, 1}, {0, 0}, {1, 1}}, {{DIMS(2, 6, 20, 19)}, {DIMS(19, 3, 3, 1)}}},
    {&(Window){{5, 5}, {2, 2}, {1, 1}, {2, 1}, {2, 2}}, {{DIMS(1, 7, 22, 8)}, {DIMS(8, 5, 5, 1)}}},
    GROUPED(2, 7, 7, 37, 37, 7, 1, 1, 37),
    GROUPED(2, 13, 12, 20, 20, 3, 2, 2, 20),
    GROUPED(2, 6, 7, 9, 27, 3, 1, 3, 9),
    GROUPED(2, 10, 9, 40, 40, 3, 2, 1, 10),
    GROUPED(2, 5, 5, 45, 10, 1, 1, 1, 5),
    GROUPED(2, 8, 7, 48, 140, 3, 2, 1, 2),
    GROUPED(3, 16, 15, 24, 32, 3, 1, 2, 1),
    GROUPED(2, 6, 6, 20, 24, 3, 1, 7, 1),
    // Over time: causal and dilated, causal and depthwise, and longer than its sequence.
    {&(Window){{1, 3}, {1, 1}, {1, 2}, {0, 4}}, {{DIMS(3, 1, 29, 24)}, {DIMS(20, 1, 3, 24)}, {DIMS(20)}}},
    {&(Window){{1, 4}, {1, 1}, {1, 1}, {0, 3}}, {{DIMS(2, 1, 17, 24)}, {DIMS(24, 1, 4, 1)}}},
    {&(Window){{1, 7}, {1, 1}, {1, 1}, {0, 3}, {0, 3}}, {{DIMS(4, 1, 2, 5)}, {DIMS(9, 1, 7, 5)}}},
};

const OpType conv_op = {
    .name = "conv",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .flops = linear_flops,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .has_epilogue = true,
    .makes_totals = true,
    .describe = window_describe,
    .is_linear = true,
};

const OpType conv_backward_op = {
    .name = "conv_backward",
    .reference = backward,
    .flops = linear_backward_flops,
    .has_epilogue = true,
    .makes_totals = true,
    .describe = window_describe,
    .is_linear = true,
};
