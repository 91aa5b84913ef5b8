#include "core/ops/member_scale.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/epilogue.h"

static int member_count(const Op *op) {
    return (int)tensor_rows(op->in[MEMBER_FACTORS]);
}

static Chunks rows_of(const Op *op) {
    return chunks_of(tensor_rows(op->out[0]), tensor_width(op->out[0]));
}

static void scale_rows(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Op *op = work->call->op;
    const Epilogue epilogue = epilogue_of(op, work->data);
    const int members = member_count(op), first = op->training ? first_member(work->data->step, members) : 0;
    const int64_t width = tensor_width(op->in[0]), copies = tensor_rows(op->out[0]) / tensor_rows(op->in[0]);
    const Range rows = chunk_range(rows_of(op), index);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *x = (const float *)work->data->in[0] + row / copies * width,
                    *factors =
                        (const float *)work->data->in[MEMBER_FACTORS] + (first + row) % members * width;
        for (int64_t i = 0; i < width; i += LANES) {
            const Lanes lanes = first_lanes(width - i);
            epilogue_store(epilogue, row * width + i, load_some(x + i, lanes) * load_some(factors + i, lanes),
                           lanes);
        }
    }
}

static bool scale(const CpuCall *call, const Operands *data) {
    parallel_for(threads_for_values(call->threads, tensor_count(call->op->out[0])), rows_of(call->op).tasks,
                 scale_rows, &(Work){call, data});
    return true;
}

const CpuKernel member_scale_kernel = {&member_scale_op, scale};

static void sum_member(const void *context, int64_t member, int thread) {
    (void)thread;
    const Work *work = context;
    const Op *op = work->call->op;
    const float *dy = work->data->in[0], *x = work->data->in[MEMBER_BACKWARD_X];
    const int members = member_count(op);
    const int64_t width = tensor_width(op->in[0]), count = tensor_count(op->in[0]),
                  first_row = (member + members - first_member(work->data->step, members)) % members;
    float *sums = (float *)work->data->out[MEMBER_FACTORS] + member * width;
    if (!op->accumulate)
        memset(sums, 0, (size_t)width * sizeof *sums);
    for (int64_t start = first_row * width; start < count; start += members * width)
        for (int64_t i = 0; i < width; i += LANES) {
            const Lanes lanes = first_lanes(width - i);
            const Vec product = load_some(dy + start + i, lanes) * load_some(x + start + i, lanes);
            store_some(sums + i, load_some(sums + i, lanes) + product, lanes);
        }
}

// The gradient of x goes last, because it may overwrite dy.
static bool backward(const CpuCall *call, const Operands *data) {
    if (data->out[MEMBER_FACTORS])
        parallel_for(threads_for_values(call->threads, tensor_count(call->op->in[0])), member_count(call->op),
                     sum_member, &(Work){call, data});
    return !data->out[MEMBER_X] || scale(call, data);
}

const CpuKernel member_scale_backward_kernel = {&member_scale_backward_op, backward};
