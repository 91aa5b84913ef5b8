#include "core/ops/exchange.h"

#include <string.h>

#include "core/ranks/ranks.h"
#include "kernels/cpu/kernel.h"

static bool run(const CpuCall *call, const Operands *data) {
    const ExchangeAttributes *exchange = call->op->attributes;
    const Parcel parcel = {exchange->kind, data->in[0], tensor_bytes(call->op->in[0])};
    for (int after = 0; after < 2; after++) {
        const Range bytes = exchange_cleared(call->op, after);
        memset((char *)data->in[0] + bytes.begin, 0, (size_t)(bytes.end - bytes.begin));
    }
    if (exchange->waits && !exchange->pending)
        return ranks_exchange(call->ranks, parcel);
    return ranks_start(call->ranks, parcel) &&
           (!exchange->waits || ranks_await(call->ranks, exchange->pending));
}

const CpuKernel exchange_kernel = {&exchange_op, run};
