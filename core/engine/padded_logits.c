#include "core/engine/padded_logits.h"

#include "core/ops/dense.h"
#include "core/ops/loss.h"

static Op *find_op(Graph *graph, const OpType *type, int operand, const Tensor *tensor) {
    for (Op *op = graph->ops; tensor && op < graph->ops + graph->op_count; op++)
        if (op->type == type && op_operand(op, operand) == tensor)
            return op;
    return NULL;
}

// Other ops may use the same tensor, so `*slot` gets a new one.
static bool add_rows(Graph *graph, Tensor **slot, int rows) {
    if (!*slot)
        return true;
    Tensor taller = **slot;
    taller.shape.dims[0] = rows;
    *slot = graph_tensor(graph, taller);
    return *slot != NULL;
}

bool graph_pad_logits(Graph *graph, Tensor *logits) {
    Op *dense = find_op(graph, &dense_op, OP_INPUTS, logits),
       *loss = find_op(graph, &cross_entropy_op, LOSS_OUTPUTS, logits);
    const int classes = tensor_width(logits);
    const int64_t width = padded_rows(classes);
    graph_count_readers(graph);
    if (!dense || !loss || logits->readers > 1 || width == classes ||
        width * max64(tensor_rows(logits), tensor_width(dense->in[LINEAR_WEIGHT])) > INT32_MAX)
        return true;
    Op *backward = find_op(graph, &dense_backward_op, LINEAR_BACKWARD_DY, loss->out[0]);
    LossAttributes *attributes = pool_copy(graph->pool, loss->attributes, sizeof *attributes);
    if (!attributes)
        return false;
    attributes->padding = (int)width - classes;
    loss->attributes = attributes;
    logits->shape.dims[logits->shape.rank - 1] = (int)width;
    if (loss->out[0])
        loss->out[0]->shape = logits->shape;
    return add_rows(graph, &dense->in[LINEAR_WEIGHT], (int)width) &&
           add_rows(graph, &dense->in[LINEAR_BIAS], (int)width) &&
           (!backward || (add_rows(graph, &backward->in[LINEAR_BACKWARD_WEIGHT], (int)width) &&
                          add_rows(graph, &backward->out[LINEAR_WEIGHT], (int)width) &&
                          add_rows(graph, &backward->out[LINEAR_BIAS], (int)width)));
}
