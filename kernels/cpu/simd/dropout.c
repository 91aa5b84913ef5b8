#include "core/ops/dropout.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/dropout.h"
#include "kernels/cpu/simd/epilogue.h"

static void drop_sample(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Work *work = context;
    const Op *op = work->call->op;
    const DropoutAttributes *dropout = op->attributes;
    const Epilogue epilogue = epilogue_of(op, work->data);
    const float *x = work->data->in[0], scale = 1 / (1 - dropout->rate);
    const uint64_t key = dropout_key(dropout, work->data->step, sample);
    const uint32_t threshold = dropout_threshold(dropout);
    const bool draws_once = dropout->unit == DROP_SAMPLES;
    int64_t size = tensor_count(op->in[0]) / op->in[0]->shape.dims[0];
    int64_t mask_size = dropout->unit == DROP_CHANNELS ? tensor_width(op->in[0]) : size;
    for (int64_t start = sample * size; start < (sample + 1) * size; start += mask_size)
        for (int64_t i = 0; i < mask_size; i += LANES) {
            Lanes lanes = first_lanes(mask_size - i);
            BitsVec counters = draws_once ? (BitsVec){0} : (BitsVec)lane_numbers() + (uint32_t)i;
            epilogue_store(epilogue, start + i,
                           where_kept(counters, key, threshold, load_some(x + start + i, lanes) * scale),
                           lanes);
        }
}

static bool run(const CpuCall *call, const Operands *data) {
    const Tensor *x = call->op->in[0];
    parallel_for(threads_for_values(call->threads, tensor_count(x)), x->shape.dims[0], drop_sample,
                 &(Work){call, data});
    return true;
}

const CpuKernel dropout_kernel = {&dropout_op, run};
