#include "core/ops/copy.h"

#include <string.h>

static void reference(const Op *op, const Operands *data) {
    memcpy(data->out[0], data->in[0], (size_t)tensor_count(op->in[0]) * sizeof(double));
}

static const OpSample samples[] = {{.in = {{DIMS(37)}}}, {.in = {{DIMS(3, 2, 1001)}}}};

const OpType copy_op = {
    .name = "copy",
    .infer = infer_same_shape,
    .reference = reference,
    OP_SAMPLES(samples),
    .only_f32 = true,
};
