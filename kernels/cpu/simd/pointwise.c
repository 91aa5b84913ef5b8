#include "core/ops/pointwise.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/epilogue.h"

static Chunks chunks_for(const Op *op) {
    return chunks_of(tensor_count(op->in[0]), 1);
}

static void copy_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Epilogue epilogue = epilogue_of(work->call->op, work->data);
    const float *x = work->data->in[0];
    Range range = chunk_range(chunks_for(work->call->op), index);
    if (epilogue_is_smooth(epilogue)) {
        epilogue_store_smooth(epilogue, x, range);
        return;
    }
    for (int64_t i = range.begin; i < range.end; i += LANES) {
        Lanes lanes = first_lanes(range.end - i);
        prefetch_stream(x + i);
        prefetch_stream(epilogue.out + i);
        epilogue_store(epilogue, i, load_some(x + i, lanes), lanes);
    }
}

static bool run(const CpuCall *call, const Operands *data) {
    Chunks values = chunks_for(call->op);
    parallel_for(threads_for_values(call->threads, values.count), values.tasks, copy_chunk,
                 &(Work){call, data});
    return true;
}

const CpuKernel pointwise_kernel = {&pointwise_op, run};
