#include "core/ops/op.h"

#define REGISTER(name) extern const OpType name;
#include "generated/OpType.h"
#undef REGISTER

const OpType *const op_types[] = {
#define REGISTER(name) &(name),
#include "generated/OpType.h"
    NULL,
};

bool infer_no_outputs(const Op *op, Tensor out[OP_OUTPUTS]) {
    (void)op, (void)out;
    return true;
}

bool infer_same_shape(const Op *op, Tensor out[OP_OUTPUTS]) {
    out[0] = tensor_like(op->in[0]);
    return true;
}
