#include "core/ops/reshape.h"
#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/gemm.h"

static void transpose_sample(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Work *work = context;
    const int *dims = work->call->op->in[0]->shape.dims;
    int64_t start = sample * dims[1] * dims[2];
    transpose((const float *)work->data->in[0] + start, dims[2], dims[1], dims[2],
              (float *)work->data->out[0] + start, dims[1]);
}

static bool run(const CpuCall *call, const Operands *data) {
    const Tensor *x = call->op->in[0];
    parallel_for(threads_for_values(call->threads, tensor_count(x)), x->shape.dims[0], transpose_sample,
                 &(Work){call, data});
    return true;
}

const CpuKernel transpose_kernel = {&transpose_op, run};
