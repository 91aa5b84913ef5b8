#include "core/ops/reduce.h"

// For a rank on its own.
static void reference(const Op *op, const Operands *data) {
    for (int64_t i = 0; ((const ReduceAttributes *)op->attributes)->is_empty && i < tensor_count(op->in[0]);
         i++)
        ((double *)data->in[0])[i] = 0;
}

static const OpSample samples[] = {
    {&(ReduceAttributes){true, false}, {{DIMS(37)}}},
    {&(ReduceAttributes){true, true}, {{DIMS(1001)}}},
};

const OpType reduce_op = {
    .name = "reduce",
    .infer = infer_no_outputs,
    .reference = reference,
    OP_SAMPLES(samples),
    .only_f32 = true,
    .rewrites = SLOT(0),
};
