#include "core/ops/mix.h"

#include <string.h>

#include "kernels/cpu/kernel.h"

static void mix_sample(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Work *work = context;
    const Mix mix = *(const Mix *)work->data->in[MIX_RULE];
    const int *dims = work->call->op->out[0]->shape.dims;
    const int64_t channels = dims[3], count = channels * dims[1] * dims[2];
    const float *own = (const float *)work->data->in[MIX_IMAGES] + sample * count, *partner = own + count;
    float *restrict y = (float *)work->data->out[0] + sample * count;
    for (int64_t i = 0; i < count; i++)
        y[i] = (1 - mix.share) * own[i] + mix.share * partner[i];
    for (int64_t h = mix.patch.begin[0]; h < mix.patch.end[0]; h++) {
        const int64_t at = (h * dims[2] + mix.patch.begin[1]) * channels;
        memcpy(y + at, partner + at,
               (size_t)((mix.patch.end[1] - mix.patch.begin[1]) * channels) * sizeof *y);
    }
}

static bool run(const CpuCall *call, const Operands *data) {
    const Tensor *y = call->op->out[0];
    parallel_for(threads_for_values(call->threads, tensor_count(y)), y->shape.dims[0], mix_sample,
                 &(Work){call, data});
    return true;
}

const CpuKernel mix_kernel = {&mix_op, run};
