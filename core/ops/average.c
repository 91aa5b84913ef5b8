#include "core/ops/average.h"

static void reference(const Op *op, const Operands *data) {
    const double *values = data->in[AVERAGE_VALUES];
    double *kept = data->in[AVERAGE_KEPT];
    for (int64_t i = 0; i < tensor_count(op->in[AVERAGE_KEPT]); i++)
        kept[i] += data->step->average_rate * (values[i] - kept[i]);
}

static const OpSample samples[] = {{.in = {{DIMS(5)}, {DIMS(5)}}}, {.in = {{DIMS(150001)}, {DIMS(150001)}}}};

const OpType average_op = {
    .name = "average",
    .infer = infer_no_outputs,
    .reference = reference,
    OP_SAMPLES(samples),
    .only_f32 = true,
    .rewrites = SLOT(AVERAGE_KEPT),
};
