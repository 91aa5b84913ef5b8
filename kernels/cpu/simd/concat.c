#include "core/ops/concat.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/epilogue.h"

SPECIALISED void copy_run(const float *from, int64_t count, Epilogue to, int64_t at) {
    for (int64_t i = 0; i < count; i += LANES) {
        Lanes lanes = first_lanes(count - i);
        prefetch_stream(from + i);
        prefetch_stream(to.out + at + i);
        epilogue_store(to, at + i, load_some(from + i, lanes), lanes);
    }
}

static Chunks rows_of(const Op *op) {
    const Tensor *whole = op->type == &concat_op ? op->out[0] : op->in[0];
    return chunks_of(tensor_rows(whole), tensor_width(whole));
}

static void join_rows(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Op *op = work->call->op;
    const Epilogue y = epilogue_of(op, work->data);
    const float *a = work->data->in[0], *b = work->data->in[1];
    const int64_t first = tensor_width(op->in[0]), second = tensor_width(op->in[1]);
    Range rows = chunk_range(rows_of(op), index);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        copy_run(a + row * first, first, y, row * (first + second));
        copy_run(b + row * second, second, y, row * (first + second) + first);
    }
}

static void split_rows(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Op *op = work->call->op;
    const Epilogue da = epilogue_of(op, work->data), db = {work->data->out[1]};
    const float *dy = work->data->in[0];
    const int64_t width = tensor_width(op->in[0]), first = concat_first_width(op), second = width - first;
    Range rows = chunk_range(rows_of(op), index);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        if (da.out)
            copy_run(dy + row * width, first, da, row * first);
        if (db.out)
            copy_run(dy + row * width + first, second, db, row * second);
    }
}

static bool run(const CpuCall *call, const Operands *data) {
    bool forward = call->op->type == &concat_op;
    int threads =
        threads_for_values(call->threads, tensor_count(forward ? call->op->out[0] : call->op->in[0]));
    parallel_for(threads, rows_of(call->op).tasks, forward ? join_rows : split_rows, &(Work){call, data});
    return true;
}

const CpuKernel concat_kernel = {&concat_op, run};
const CpuKernel concat_backward_kernel = {&concat_backward_op, run};
