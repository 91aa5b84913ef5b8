#include "core/ops/query_biases.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/vec.h"

static void add_row(const float *a, const float *b, int64_t width, float *to) {
    for (int64_t i = 0; i < width; i += LANES) {
        const Lanes lanes = first_lanes(width - i);
        store_some(to + i, load_some(a + i, lanes) + load_some(b + i, lanes), lanes);
    }
}

// Of y, or of its gradient.
static Chunks rows_of(const Tensor *y) {
    return chunks_of(tensor_rows(y), tensor_width(y));
}

static void add_biases(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const int64_t width = tensor_width(work->call->op->in[QUERY_X]);
    const Range rows = chunk_range(rows_of(work->call->op->out[0]), index);
    const float *x = work->data->in[QUERY_X];
    float *y = work->data->out[0];
    for (int64_t at = rows.begin * width; at < rows.end * width; at += width) {
        add_row(x + at, work->data->in[QUERY_U], width, y + 2 * at);
        add_row(x + at, work->data->in[QUERY_V], width, y + 2 * at + width);
    }
}

static bool forward(const CpuCall *call, const Operands *data) {
    const Tensor *y = call->op->out[0];
    parallel_for(threads_for_values(call->threads, tensor_count(y)), rows_of(y).tasks, add_biases,
                 &(Work){call, data});
    return true;
}

const CpuKernel query_biases_kernel = {&query_biases_op, forward};

// The workspace has the sums down each task's rows of dy, as [tasks, 2 * width].
static bool prepare_backward(CpuCall *call) {
    workspace_reserve(call, rows_of(call->op->in[0]).tasks * tensor_width(call->op->in[0]));
    return true;
}

static void sum_rows(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const int64_t width = tensor_width(work->call->op->in[0]) / 2;
    const Range rows = chunk_range(rows_of(work->call->op->in[0]), index);
    const float *dy = work->data->in[0];
    float *dx = work->data->out[QUERY_X], *sums = (float *)work->data->workspace + index * 2 * width;
    memset(sums, 0, 2 * (size_t)width * sizeof *sums);
    for (int64_t at = rows.begin * width; at < rows.end * width; at += width) {
        add_row(sums, dy + 2 * at, 2 * width, sums);
        if (dx)
            add_row(dy + 2 * at, dy + 2 * at + width, width, dx + at);
    }
}

static bool backward(const CpuCall *call, const Operands *data) {
    const Tensor *dy = call->op->in[0];
    const int64_t width = tensor_width(dy) / 2, tasks = rows_of(dy).tasks;
    parallel_for(threads_for_values(call->threads, tensor_count(dy)), tasks, sum_rows, &(Work){call, data});
    for (int64_t half = 0; half < 2; half++) {
        float *gradient = data->out[QUERY_U + half];
        if (gradient && !call->op->accumulate)
            memset(gradient, 0, (size_t)width * sizeof *gradient);
        for (int64_t task = 0; gradient && task < tasks; task++)
            add_row(gradient, (const float *)data->workspace + (2 * task + half) * width, width, gradient);
    }
    return true;
}

const CpuKernel query_biases_backward_kernel = {&query_biases_backward_op, backward, prepare_backward};
