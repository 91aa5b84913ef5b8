#include "kernels/cpu/simd/softmax.h"

#include "core/ops/softmax.h"
#include "kernels/cpu/kernel.h"

static void forward_row(const void *context, int64_t row, int thread) {
    (void)thread;
    const Work *work = context;
    int64_t width = tensor_width(work->call->op->in[0]);
    const float *x = (const float *)work->data->in[0] + row * width;
    float *y = (float *)work->data->out[0] + row * width;
    row_rescale(y, width, 1 / row_exp_sum(x, width, row_max(x, width), y), 0);
}

static void backward_row(const void *context, int64_t row, int thread) {
    (void)thread;
    const Work *work = context;
    int64_t width = tensor_width(work->call->op->in[0]);
    const float *dy = (const float *)work->data->in[SOFTMAX_BACKWARD_DY] + row * width;
    const float *y = (const float *)work->data->in[SOFTMAX_BACKWARD_Y] + row * width;
    float *dx = (float *)work->data->out[0] + row * width;
    Vec products = splat(0);
    for (int64_t i = 0; i < width; i += LANES)
        products += load_some(dy + i, first_lanes(width - i)) * load_some(y + i, first_lanes(width - i));
    float expected = sum_lanes(products);
    for (int64_t i = 0; i < width; i += LANES) {
        Lanes lanes = first_lanes(width - i);
        store_some(dx + i, load_some(y + i, lanes) * (load_some(dy + i, lanes) - expected), lanes);
    }
}

static bool run(const CpuCall *call, const Operands *data) {
    const Tensor *x = call->op->in[0];
    parallel_for(threads_for_values(call->threads, tensor_count(x)), tensor_rows(x),
                 call->op->type == &softmax_op ? forward_row : backward_row, &(Work){call, data});
    return true;
}

const CpuKernel softmax_kernel = {&softmax_op, run};
const CpuKernel softmax_backward_kernel = {&softmax_backward_op, run};
