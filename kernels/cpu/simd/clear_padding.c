#include "core/ops/clear_padding.h"

#include <string.h>

#include "kernels/cpu/kernel.h"

static void clear_sample(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Work *work = context;
    const Tensor *like = work->call->op->in[CLEAR_X];
    const int32_t *lengths = work->data->in[CLEAR_LENGTHS];
    const int64_t width = tensor_width(like), size = like->shape.dims[1] * width,
                  kept = lengths[sample] * width;
    const float *x = (const float *)work->data->in[CLEAR_X] + sample * size;
    float *y = (float *)work->data->out[0] + sample * size;
    if (y != x)
        memcpy(y, x, (size_t)kept * sizeof *y);
    memset(y + kept, 0, (size_t)(size - kept) * sizeof *y);
}

static bool run(const CpuCall *call, const Operands *data) {
    const Tensor *x = call->op->in[CLEAR_X];
    parallel_for(threads_for_values(call->threads, tensor_count(x)), x->shape.dims[0], clear_sample,
                 &(Work){call, data});
    return true;
}

const CpuKernel clear_padding_kernel = {&clear_padding_op, run};
