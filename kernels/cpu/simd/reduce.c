#include "core/ops/reduce.h"

#include <string.h>

#include "core/ranks/ranks.h"
#include "kernels/cpu/kernel.h"

static bool run(const CpuCall *call, const Operands *data) {
    const ReduceAttributes *reduce = call->op->attributes;
    if (reduce->is_empty)
        memset(data->in[0], 0, (size_t)tensor_bytes(call->op->in[0]));
    return ranks_reduce(call->ranks, data->in[0], tensor_count(call->op->in[0]), reduce->last);
}

const CpuKernel reduce_kernel = {&reduce_op, run};
