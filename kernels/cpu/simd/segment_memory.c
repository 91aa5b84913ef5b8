#include "core/ops/segment_memory.h"

#include <string.h>

#include "kernels/cpu/kernel.h"

static void join_sample(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Operands *data = ((const Work *)context)->data;
    const SegmentShape shape = segment_shape(((const Work *)context)->call->op);
    const int64_t past = (int64_t)shape.memory * shape.width, window = (int64_t)shape.time * shape.width;
    const int32_t *lengths = data->in[SEGMENT_LENGTHS];
    const int64_t length = lengths ? lengths[sample] : shape.time;
    float *y = (float *)data->out[SEGMENT_Y] + sample * (past + window);
    float *carried = (float *)data->in[SEGMENT_CARRIED] + segment_stream(shape, data->step, sample);
    int32_t *held = (int32_t *)data->out[SEGMENT_HELD] + sample;
    *held = segment_held(shape, data->step, carried[past]);
    if (data->step->continues)
        memcpy(y, carried, (size_t)past * sizeof *y);
    else
        memset(y, 0, (size_t)past * sizeof *y);
    memcpy(y + past, (const float *)data->in[SEGMENT_X] + sample * window, (size_t)window * sizeof *y);
    memcpy(carried, y + length * shape.width, (size_t)past * sizeof *y);
    carried[past] = (float)min64(*held + length, shape.memory);
}

static void cut_sample(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Operands *data = ((const Work *)context)->data;
    const SegmentShape shape = segment_shape(((const Work *)context)->call->op);
    const int64_t past = (int64_t)shape.memory * shape.width, window = (int64_t)shape.time * shape.width;
    const float *dy = (const float *)data->in[0] + sample * (past + window);
    memcpy((float *)data->out[SEGMENT_X] + sample * window, dy + past, (size_t)window * sizeof *dy);
}

static bool run(const CpuCall *call, const Operands *data) {
    const Tensor *result = call->op->out[0];
    parallel_for(threads_for_values(call->threads, tensor_count(result)), result->shape.dims[0],
                 call->op->type == &segment_memory_op ? join_sample : cut_sample, &(Work){call, data});
    return true;
}

const CpuKernel segment_memory_kernel = {&segment_memory_op, run};
const CpuKernel segment_memory_backward_kernel = {&segment_memory_backward_op, run};
