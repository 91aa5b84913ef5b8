#include "core/ops/copy.h"

#include <string.h>

#include "kernels/cpu/kernel.h"

static bool run(const CpuCall *call, const Operands *data) {
    memcpy(data->out[0], data->in[0], (size_t)tensor_bytes(call->op->in[0]));
    return true;
}

const CpuKernel copy_kernel = {&copy_op, run};
