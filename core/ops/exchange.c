#include "core/ops/exchange.h"

// For a rank on its own.
static void reference(const Op *op, const Operands *data) {
    const ExchangeAttributes *exchange = op->attributes;
    for (int64_t i = 0; exchange->clears && i < tensor_count(op->in[0]); i++)
        if (i < exchange->kept.begin || i >= exchange->kept.end)
            ((double *)data->in[0])[i] = 0;
}

static const OpSample samples[] = {
    {&(ExchangeAttributes){.kind = EXCHANGE_SUM, .waits = true}, {{DIMS(37)}}},
    {&(ExchangeAttributes){.clears = true, .kind = EXCHANGE_SUM, .waits = true}, {{DIMS(1001)}}},
    {&(ExchangeAttributes){.clears = true, .kept = {8, 40}, .kind = EXCHANGE_SCATTER, .waits = true},
     {{DIMS(64)}}},
};

const OpType exchange_op = {
    .name = "exchange",
    .infer = infer_no_outputs,
    .reference = reference,
    OP_SAMPLES(samples),
    .only_f32 = true,
    .rewrites = SLOT(0),
};
