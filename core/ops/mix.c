#include "core/ops/mix.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    out[0] = tensor_like(op->in[MIX_IMAGES]);
    out[0].shape.dims[0]--;
    return true;
}

static void reference(const Op *op, const Operands *data) {
    const int *dims = op->out[0]->shape.dims;
    const double *own = data->in[MIX_IMAGES], *partner = own + tensor_count(op->out[0]) / dims[0];
    double *y = data->out[0];
    for (int64_t i = 0; i < tensor_count(op->out[0]); i++) {
        const int64_t pixel = i / dims[3];
        const double share =
            mix_share(data->in[MIX_RULE], (int)(pixel / dims[2] % dims[1]), (int)(pixel % dims[2]));
        y[i] = (1 - share) * own[i] + share * partner[i];
    }
}

static const Mix blending[] = {{.share = 0.3F}}, pasting[] = {{.patch = {{2, 3}, {6, 9}}}};

static const OpSample samples[] = {
    {NULL, {{DIMS(6, 8, 10, 3)}, RECORDS(blending)}},
    {NULL, {{DIMS(4, 8, 10, 3)}, RECORDS(pasting)}},
    {NULL, {{DIMS(2, 7, 9, 1)}, RECORDS(pasting)}},
};

const OpType mix_op = {
    .name = "mix",
    .infer = infer,
    .reference = reference,
    OP_SAMPLES(samples),
    .records = SLOT(MIX_RULE),
};
