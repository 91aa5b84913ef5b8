#include "core/ops/position_embedding.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/epilogue.h"

static void add_to_sample(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Work *work = context;
    const Epilogue epilogue = epilogue_of(work->call->op, work->data);
    const float *x = work->data->in[POSITION_X],
                *weight = (const float *)work->data->in[POSITION_WEIGHT] +
                          work->data->step->position * position_stride(work->call->op);
    const int64_t size = position_values(work->call->op), start = sample * size;
    for (int64_t i = 0; i < size; i += LANES) {
        Lanes lanes = first_lanes(size - i);
        epilogue_store(epilogue, start + i, load_some(x + start + i, lanes) + load_some(weight + i, lanes),
                       lanes);
    }
}

static bool forward(const CpuCall *call, const Operands *data) {
    const Tensor *x = call->op->in[POSITION_X];
    parallel_for(threads_for_values(call->threads, tensor_count(x)),
                 tensor_count(x) / position_values(call->op), add_to_sample, &(Work){call, data});
    return true;
}

const CpuKernel position_embedding_kernel = {&position_embedding_op, forward};

// A task takes some values of the weight through every sample, so its sums are complete.
static Chunks chunks_for(const Op *op) {
    enum { WEIGHTS_FOR_A_TASK = 1024 };
    return chunks_by(position_values(op), WEIGHTS_FOR_A_TASK);
}

static void sum_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Op *op = work->call->op;
    const Epilogue epilogue = epilogue_of(op, work->data);
    const Range range = chunk_range(chunks_for(op), index);
    const float *dy = work->data->in[0];
    float *dweight = work->data->out[POSITION_WEIGHT];
    const int64_t size = position_values(op), count = tensor_count(op->in[0]);
    for (int64_t start = 0; start < count; start += size)
        for (int64_t i = range.begin; i < range.end; i += LANES) {
            Lanes lanes = first_lanes(range.end - i);
            Vec slope = load_some(dy + start + i, lanes);
            if (dweight)
                store_some(dweight + i,
                           start || op->accumulate ? load_some(dweight + i, lanes) + slope : slope, lanes);
            if (epilogue.out)
                epilogue_store(epilogue, start + i, slope, lanes);
        }
}

static bool backward(const CpuCall *call, const Operands *data) {
    const Op *op = call->op;
    float *dweight = data->out[POSITION_WEIGHT];
    parallel_for(threads_for_values(call->threads, tensor_count(op->in[0])), chunks_for(op).tasks, sum_chunk,
                 &(Work){call, data});
    if (dweight && !op->accumulate)
        memset(dweight + position_values(op), 0,
               (size_t)(tensor_count(op->out[POSITION_WEIGHT]) - position_values(op)) * sizeof *dweight);
    return true;
}

const CpuKernel position_embedding_backward_kernel = {&position_embedding_backward_op, backward};
