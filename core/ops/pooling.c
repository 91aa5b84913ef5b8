#include "core/ops/pooling.h"

#include <math.h>

static int taps_of(const Op *op) {
    const Window *window = &((const PoolingAttributes *)op->attributes)->window;
    return window->kernel[0] * window->kernel[1];
}

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const PoolingAttributes *pooling = op->attributes;
    if (!window_infer(&pooling->window, op->in[0], &out[POOLING_Y]))
        return false;
    if (op->training && !pooling->average) {
        out[POOLING_WINNERS] = out[POOLING_Y];
        out[POOLING_WINNERS].dtype = taps_of(op) <= UINT8_MAX + 1 ? DTYPE_U8 : DTYPE_I32;
    }
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){.type = &pooling_backward_op,
                .attributes = forward->attributes,
                .in = {output_gradient, forward->out[POOLING_WINNERS]}};
}

static void forward(const Op *op, const Operands *data) {
    const PoolingAttributes *pooling = op->attributes;
    const double *x = data->in[0];
    double *y = data->out[POOLING_Y];
    void *winners = data->out[POOLING_WINNERS];
    int channels = tensor_width(op->in[0]), taps = taps_of(op);
    for (int64_t i = 0; i < tensor_count(op->out[0]); i++) {
        int winner = -1;
        for (int tap = 0; tap < taps; tap++) {
            int64_t row = window_source_row(&pooling->window, op->in[0], op->out[0], i / channels, tap);
            if (row < 0)
                continue;
            double value = x[row * channels + i % channels];
            if (pooling->average) {
                y[i] += value / taps;
            } else if (winner < 0 || value > y[i] || isnan(value)) {
                y[i] = value;
                winner = tap;
            }
        }
        if (winners && op->out[POOLING_WINNERS]->dtype == DTYPE_U8)
            ((uint8_t *)winners)[i] = (uint8_t)winner;
        else if (winners)
            ((int32_t *)winners)[i] = winner;
    }
}

static int winner_at(const Op *op, const void *winners, int64_t index) {
    return op->in[POOLING_BACKWARD_WINNERS]->dtype == DTYPE_U8 ? ((const uint8_t *)winners)[index]
                                                               : ((const int32_t *)winners)[index];
}

static void backward(const Op *op, const Operands *data) {
    const PoolingAttributes *pooling = op->attributes;
    const double *dy = data->in[POOLING_BACKWARD_DY];
    const void *winners = data->in[POOLING_BACKWARD_WINNERS];
    double *dx = data->out[0];
    int channels = tensor_width(op->in[0]), taps = taps_of(op);
    for (int64_t i = 0; i < tensor_count(op->in[0]); i++)
        for (int tap = 0; tap < taps; tap++) {
            int64_t row = window_source_row(&pooling->window, op->out[0], op->in[0], i / channels, tap);
            if (row >= 0)
                dx[row * channels + i % channels] +=
                    pooling->average ? dy[i] / taps : dy[i] * (winner_at(op, winners, i) == tap);
        }
}

static Interval backward_domain(const Op *op, int slot) {
    return slot == POOLING_BACKWARD_WINNERS ? (Interval){0, taps_of(op)} : (Interval){0};
}

static ShortText describe(const Op *op) {
    return format_short("%s %s", ((const PoolingAttributes *)op->attributes)->average ? "mean" : "max",
                        window_describe(op).text);
}

// One window over everything needs no particular shape, so the values stay as they lie.
static OnnxValue global_to_onnx(const Op *op, Onnx *onnx, OnnxValue x, bool average) {
    if (x.channels_first) {
        x.name = ONNX_NODE(onnx, average ? "GlobalAveragePool" : "GlobalMaxPool", {x.name});
        for (int axis = 2; axis < x.shape.rank; axis++)
            x.shape.dims[axis] = 1;
        return x;
    }
    int channels = tensor_width(op->in[0]);
    OnnxValue sequence = {.shape = DIMS(0, (int)tensor_rows(op->in[0]), channels)};
    return (OnnxValue){ONNX_NODE(onnx, average ? "ReduceMean" : "ReduceMax",
                                 {onnx_in_form(onnx, op->in[0], sequence)},
                                 {ONNX_INTS("axes", 1), ONNX_INT("keepdims", 0)}),
                       DIMS(0, channels)};
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const PoolingAttributes *pooling = op->attributes;
    const Window *window = &pooling->window;
    bool global = true;
    for (int axis = 0; axis < 2; axis++)
        global &= window->kernel[axis] == op->in[0]->shape.dims[1 + axis] && !window->padding[axis];
    if (global)
        return global_to_onnx(op, onnx, onnx_held(onnx, op->in[0]), pooling->average);
    OnnxNode node = {pooling->average ? "AveragePool" : "MaxPool",
                     {onnx_input(onnx, op->in[0])},
                     {WINDOW_ONNX_ATTRIBUTES(window),
                      pooling->average ? ONNX_INT("count_include_pad", 1) : (OnnxAttribute){0}}};
    return onnx_usual(op->out[0], onnx_node(onnx, &node));
}

#define POOLING(average, kernel, stride, padding)       \
    &(PoolingAttributes) {                              \
        SQUARE_WINDOW(kernel, stride, padding), average \
    }

static const OpSample samples[] = {
    {POOLING(false, 2, 2, 0), {{DIMS(9, 16, 16, 64)}}},
    {POOLING(false, 2, 2, 0), {{DIMS(2, 7, 5, 19)}}},
    {POOLING(false, 2, 2, 0), {{DIMS(2, 6, 6, 19)}}, .evaluating = true},
    {POOLING(false, 3, 2, 2), {{DIMS(3, 14, 14, 37)}}},
    {POOLING(false, 2, 3, 1), {{DIMS(2, 9, 8, 3)}}},
    {POOLING(false, 16, 16, 0), {{DIMS(2, 16, 16, 40)}}},
    {POOLING(false, 17, 17, 0), {{DIMS(2, 17, 17, 20)}}},
    {POOLING(false, 17, 17, 0), {{DIMS(2, 17, 17, 16)}}},
    {POOLING(true, 4, 4, 0), {{DIMS(5, 4, 4, 100)}}},
    {&(PoolingAttributes){{{1, 49}, {1, 49}, {1, 1}}, true}, {{DIMS(3, 1, 49, 37)}}},
    {POOLING(true, 3, 2, 1), {{DIMS(3, 9, 10, 21)}}},
    {&(PoolingAttributes){{{3, 1}, {1, 2}, {1, 1}, {1, 0}, {1, 0}}, false}, {{DIMS(2, 6, 7, 5)}}},
};

const OpType pooling_op = {
    .name = "pooling",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .describe = describe,
};

const OpType pooling_backward_op = {
    .name = "pooling_backward",
    .reference = backward,
    .has_epilogue = true,
    .makes_totals = true,
    .domain = backward_domain,
    .describe = describe,
};
