#include "core/ops/layer_scale.h"

#include "kernels/cpu/simd/column_sums.h"
#include "kernels/cpu/simd/epilogue.h"

static Chunks rows_of(const Op *op) {
    return chunks_of(tensor_rows(op->in[0]), tensor_width(op->in[0]));
}

static void scale_rows(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Op *op = work->call->op;
    const Epilogue epilogue = epilogue_of(op, work->data);
    const float *values = work->data->in[0], *gamma = work->data->in[SCALE_GAMMA];
    const int64_t width = tensor_width(op->in[0]);
    const Range rows = chunk_range(rows_of(op), index);
    for (int64_t start = rows.begin * width; start < rows.end * width; start += width)
        for (int64_t i = 0; i < width; i += LANES) {
            const Lanes lanes = first_lanes(width - i);
            prefetch_stream(values + start + i);
            epilogue_store(epilogue, start + i,
                           load_some(values + start + i, lanes) * load_some(gamma + i, lanes), lanes);
        }
}

static bool scale(const CpuCall *call, const Operands *data) {
    parallel_for(threads_for_values(call->threads, tensor_count(call->op->in[0])), rows_of(call->op).tasks,
                 scale_rows, &(Work){call, data});
    return true;
}

const CpuKernel layer_scale_kernel = {&layer_scale_op, scale};

static bool prepare_backward(CpuCall *call) {
    const Tensor *dy = call->op->in[0];
    const ColumnSums plan = column_sums_plan(call, tensor_rows(dy), tensor_width(dy));
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

// The gradient of x goes last, because it may overwrite dy.
static bool backward(const CpuCall *call, const Operands *data) {
    const ColumnSums *plan = call->plan;
    if (data->out[SCALE_GAMMA]) {
        const ColumnTotals totals =
            column_sums(plan, data->workspace, data->in[0], NULL, data->in[SCALE_BACKWARD_X], NULL);
        store_gradient(data->out[SCALE_GAMMA], totals.products, plan->width, call->op->accumulate);
    }
    return !data->out[SCALE_X] || scale(call, data);
}

const CpuKernel layer_scale_backward_kernel = {&layer_scale_backward_op, backward, prepare_backward};
