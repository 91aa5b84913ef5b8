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

// A GPU has an op for each of a product's two gradients.
static ShortText op_name(const Op *op) {
    const bool is_one_gradient = op->type->is_linear && !op->type->gradient && !op->out[0] != !op->out[1];
    return format_short("%s%s", op->type->name, !is_one_gradient ? "" : op->out[0] ? "_data" : "_weight");
}

ShortText span_name(OpSpan span) {
    const ShortText first = op_name(span.ops), last = op_name(&span.ops[span.count - 1]);
    if (span.count > 3)
        return format_short("%s to %s, %d ops", first.text, last.text, span.count);
    return span.count == 3   ? format_short("%s+%s+%s", first.text, op_name(&span.ops[1]).text, last.text)
           : span.count == 2 ? format_short("%s+%s", first.text, last.text)
                             : first;
}

static bool is_first_use(OpSpan span, const Op *user, int index) {
    for (const Op *op = span.ops; op <= user; op++)
        for (int i = 0; i < (op == user ? index : OP_OPERANDS); i++)
            if (op_operand(op, i) == op_operand(user, index))
                return false;
    return true;
}

int64_t span_bytes(OpSpan span) {
    int64_t bytes = 0;
    for (const Op *op = span.ops; op < span.ops + span.count; op++)
        for (int i = 0; i < OP_OPERANDS; i++) {
            const Tensor *tensor = op_operand(op, i);
            if (tensor && is_first_use(span, op, i))
                bytes += tensor_bytes(tensor) *
                         (i < OP_INPUTS ? 1 + op_writes(op, i) : span_exports(span, tensor));
        }
    return bytes;
}
