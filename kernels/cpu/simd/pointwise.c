#include "core/ops/pointwise.h"

#include "kernels/cpu/prologue.h"
#include "kernels/cpu/simd/epilogue.h"

static Chunks chunks_for(const Op *op) {
    return chunks_of(tensor_count(op->in[0]), 1);
}

static void copy_values(const CpuCall *call, const Operands *data, Range range) {
    const Epilogue epilogue = epilogue_of(call->op, data);
    const float *x = data->in[0];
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

static void copy_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    copy_values(work->call, work->data, chunk_range(chunks_for(work->call->op), index));
}

static void copy_pieces(const CpuCall *call, const Operands *data, Range pieces) {
    const Chunks all = call->piecework.pieces;
    copy_values(call, data,
                (Range){chunk_range(all, pieces.begin).begin, chunk_range(all, pieces.end - 1).end});
}

// A piece is a multiple of every unrolled loop's step. A loop's tail may round differently, and which values
// fell into one would otherwise depend on the threads' timing.
static bool prepare(CpuCall *call) {
    enum { PIECE_VALUES = 1024 };
    prologue_offer(call, (Piecework){copy_pieces}, PIECE_VALUES);
    return true;
}

static bool run(const CpuCall *call, const Operands *data) {
    Chunks values = chunks_for(call->op);
    parallel_for(threads_for_values(call->threads, values.count), values.tasks, copy_chunk,
                 &(Work){call, data});
    return true;
}

const CpuKernel pointwise_kernel = {&pointwise_op, run, prepare};
