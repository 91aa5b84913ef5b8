#include "core/ops/sequence_pooling.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/vec.h"

static void pool_sample(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Op *op = ((const Work *)context)->call->op;
    const Operands *data = ((const Work *)context)->data;
    const SequencePooling kind = *(const SequencePooling *)op->attributes;
    const int64_t time = op->in[SEQUENCE_X]->shape.dims[1], width = tensor_width(op->in[SEQUENCE_X]);
    const Range steps = pooled_steps(kind, data->in[SEQUENCE_LENGTHS], sample, time);
    const float *x = (const float *)data->in[SEQUENCE_X] + sample * time * width;
    const float share = kind == SEQUENCE_MAX ? 1 : 1 / (float)(steps.end - steps.begin);
    float *y = data->out[SEQUENCE_Y], *winners = data->out[SEQUENCE_WINNERS]; // integers, moved as they are
    for (int64_t i = 0; i < width; i += LANES) {
        const Lanes lanes = first_lanes(width - i);
        Vec result = load_some(x + steps.begin * width + i, lanes), winner = splat(0);
        for (int64_t t = steps.begin + 1; t < steps.end; t++) {
            Vec value = load_some(x + t * width + i, lanes);
            winner = if_greater(value, result, (Vec)((IntVec){0} + (int32_t)t), winner);
            result = kind == SEQUENCE_MAX ? larger_or_nan(value, result) : result + value;
        }
        store_some(y + sample * width + i, result * share, lanes);
        if (winners)
            store_some(winners + sample * width + i, winner, lanes);
    }
}

static void spread_sample(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Op *op = ((const Work *)context)->call->op;
    const Operands *data = ((const Work *)context)->data;
    const int64_t time = op->out[SEQUENCE_X]->shape.dims[1], width = tensor_width(op->out[SEQUENCE_X]);
    const Range steps = pooled_steps(*(const SequencePooling *)op->attributes,
                                     data->in[SEQUENCE_BACKWARD_LENGTHS], sample, time);
    const float *dy = data->in[SEQUENCE_BACKWARD_DY], *winners = data->in[SEQUENCE_BACKWARD_WINNERS];
    const float share = 1 / (float)(steps.end - steps.begin);
    float *dx = (float *)data->out[SEQUENCE_X] + sample * time * width;
    memset(dx, 0, (size_t)(steps.begin * width) * sizeof *dx);
    for (int64_t t = steps.begin; t < steps.end; t++)
        for (int64_t i = 0; i < width; i += LANES) {
            const Lanes lanes = first_lanes(width - i);
            Vec slope = load_some(dy + sample * width + i, lanes);
            slope = winners ? if_equal((IntVec)load_some(winners + sample * width + i, lanes),
                                       (IntVec){0} + (int32_t)t, slope, splat(0))
                            : slope * share;
            store_some(dx + t * width + i, slope, lanes);
        }
    memset(dx + steps.end * width, 0, (size_t)((time - steps.end) * width) * sizeof *dx);
}

static bool run(const CpuCall *call, const Operands *data) {
    const bool forward = call->op->type == &sequence_pooling_op;
    const Tensor *sequence = forward ? call->op->in[SEQUENCE_X] : call->op->out[SEQUENCE_X];
    parallel_for(threads_for_values(call->threads, tensor_count(sequence)), sequence->shape.dims[0],
                 forward ? pool_sample : spread_sample, &(Work){call, data});
    return true;
}

const CpuKernel sequence_pooling_kernel = {&sequence_pooling_op, run};
const CpuKernel sequence_pooling_backward_kernel = {&sequence_pooling_backward_op, run};
