#include "core/ops/class_token.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/vec.h"

static void prepend_token(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Work *work = context;
    const Tensor *like = work->call->op->in[CLASS_TOKEN_X];
    const int64_t width = tensor_width(like), size = like->shape.dims[1] * width;
    const float *x = (const float *)work->data->in[CLASS_TOKEN_X] + sample * size;
    float *y = (float *)work->data->out[0] + sample * (width + size);
    memcpy(y, work->data->in[CLASS_TOKEN_WEIGHT], (size_t)width * sizeof *y);
    memcpy(y + width, x, (size_t)size * sizeof *y);
}

static void remove_token(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Work *work = context;
    const Tensor *like = work->call->op->out[CLASS_TOKEN_X];
    const int64_t width = tensor_width(like), size = like->shape.dims[1] * width;
    const float *dy = (const float *)work->data->in[0] + sample * (width + size);
    memcpy((float *)work->data->out[CLASS_TOKEN_X] + sample * size, dy + width, (size_t)size * sizeof *dy);
}

static void for_each_sample(const CpuCall *call, const Operands *data, Task *task) {
    const Tensor *sequence = call->op->in[0];
    parallel_for(threads_for_values(call->threads, tensor_count(sequence)), sequence->shape.dims[0], task,
                 &(Work){call, data});
}

static bool forward(const CpuCall *call, const Operands *data) {
    for_each_sample(call, data, prepend_token);
    return true;
}

const CpuKernel class_token_kernel = {&class_token_op, forward};

static void sum_first_steps(const Op *op, const float *dy, float *dweight) {
    const int64_t width = tensor_width(op->in[0]), size = op->in[0]->shape.dims[1] * width,
                  count = tensor_count(op->in[0]);
    for (int64_t i = 0; i < width; i += LANES) {
        const Lanes lanes = first_lanes(width - i);
        Vec sum = op->accumulate ? load_some(dweight + i, lanes) : splat(0);
        for (int64_t at = i; at < count; at += size)
            sum += load_some(dy + at, lanes);
        store_some(dweight + i, sum, lanes);
    }
}

static bool backward(const CpuCall *call, const Operands *data) {
    if (data->out[CLASS_TOKEN_WEIGHT])
        sum_first_steps(call->op, data->in[0], data->out[CLASS_TOKEN_WEIGHT]);
    if (data->out[CLASS_TOKEN_X])
        for_each_sample(call, data, remove_token);
    return true;
}

const CpuKernel class_token_backward_kernel = {&class_token_backward_op, backward};
