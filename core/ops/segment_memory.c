#include "core/ops/segment_memory.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const SegmentShape shape = segment_shape(op);
    out[SEGMENT_Y] = tensor_like(op->in[SEGMENT_X]);
    out[SEGMENT_Y].shape.dims[1] += shape.memory;
    out[SEGMENT_HELD] = (Tensor){DIMS(shape.samples), DTYPE_I32};
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    return (Op){&segment_memory_backward_op, forward->attributes, {output_gradient}};
}

static void forward(const Op *op, const Operands *data) {
    const SegmentShape shape = segment_shape(op);
    const int64_t past = (int64_t)shape.memory * shape.width, window = (int64_t)shape.time * shape.width;
    const int32_t *lengths = data->in[SEGMENT_LENGTHS];
    int32_t *held = data->out[SEGMENT_HELD];
    for (int64_t sample = 0; sample < shape.samples; sample++) {
        const int64_t length = lengths ? lengths[sample] : shape.time;
        const double *x = (const double *)data->in[SEGMENT_X] + sample * window;
        double *y = (double *)data->out[SEGMENT_Y] + sample * (past + window);
        double *carried = (double *)data->in[SEGMENT_CARRIED] + segment_stream(shape, data->step, sample);
        held[sample] = segment_held(shape, data->step, (float)carried[past]);
        for (int64_t i = 0; i < past + window; i++)
            y[i] = i >= past ? x[i - past] : data->step->continues ? carried[i] : 0;
        for (int64_t i = 0; i < past; i++)
            carried[i] = y[length * shape.width + i];
        carried[past] = (double)min64(held[sample] + length, shape.memory);
    }
}

static void backward(const Op *op, const Operands *data) {
    const SegmentShape shape = segment_shape(op);
    const int64_t past = (int64_t)shape.memory * shape.width, window = (int64_t)shape.time * shape.width;
    const double *dy = data->in[0];
    double *dx = data->out[SEGMENT_X];
    for (int64_t i = 0; i < shape.samples * window; i++)
        dx[i] = dy[i + (i / window + 1) * past];
}

static Interval domain(const Op *op, int slot) {
    return slot == SEGMENT_LENGTHS ? lengths_domain(op->in[SEGMENT_X]) : (Interval){0};
}

#define LENGTHS(samples, time) [SEGMENT_LENGTHS] = {DIMS(samples), DTYPE_I32, 1, (time) + 1}
#define CARRIED(streams, memory, width) \
    [SEGMENT_CARRIED] = {DIMS(streams, (memory) * (width) + 1), .low = -2, .high = (memory) + 3}

static const OpSample samples[] = {
    {&(SegmentMemoryAttributes){1}, {{DIMS(2, 1, 1)}, CARRIED(5, 1, 1)}},
    {&(SegmentMemoryAttributes){3}, {{DIMS(4, 7, 5)}, LENGTHS(4, 7), CARRIED(9, 3, 5)}},
    {&(SegmentMemoryAttributes){50}, {{DIMS(12, 9, 200)}, LENGTHS(12, 9), CARRIED(15, 50, 200)}},
    {&(SegmentMemoryAttributes){8}, {{DIMS(3, 8, 16)}, CARRIED(6, 8, 16)}, .evaluating = true},
};

// It has no ONNX form, because an exported model follows no stream and so is built without it.
const OpType segment_memory_op = {
    .name = "segment_memory",
    .infer = infer,
    .gradient = gradient,
    .reference = forward,
    OP_SAMPLES(samples),
    .domain = domain,
    .rewrites = SLOT(SEGMENT_CARRIED),
};

const OpType segment_memory_backward_op = {.name = "segment_memory_backward", .reference = backward};
