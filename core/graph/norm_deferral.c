// A norm is deferred only where every reader of its result can apply the map, so that nothing stores it.
#include "core/graph/norm_deferral.h"

#include "core/ops/conv.h"
#include "core/ops/deferred_norm.h"
#include "core/ops/pooling.h"

// The input that MAP_OF_X applies to, apart from the gate.
static int x_slot(const Op *op) {
    return op->type == &conv_backward_op ? LINEAR_BACKWARD_X : op->type == &pooling_backward_op ? OP_GATE : 0;
}

// How many of the op's inputs the map of `y` could stand in for.
static int mappable_reads(const Backend *backend, const Op *op, const Tensor *y) {
    const int slot = x_slot(op);
    const Tensor *gate = op->in[OP_GATE];
    if (op->in[slot] != y || (gate && (gate != y || op->activation.kind != ACTIVATION_RELU)) ||
        !backend->applies_maps(backend, op))
        return 0;
    return 1 + (gate && slot != OP_GATE);
}

static bool defer(Graph *graph, const Backend *backend, Op *norm) {
    Op *const end = graph->ops + graph->op_count;
    const Tensor *y = norm->out[NORM_Y];
    int reads = 0;
    for (const Op *op = norm + 1; op < end && reads < y->readers; op++)
        reads += mappable_reads(backend, op, y);
    if (!reads || reads < y->readers)
        return true;
    norm->type = &deferred_norm_op;
    norm->out[0] = graph_tensor(graph, (Tensor){DIMS(MAP_ROWS, tensor_width(y))});
    for (Op *op = norm + 1; op < end; op++)
        if (op->in[x_slot(op)] == y) {
            op->in[OP_GATE] = op->in[OP_GATE] ? norm->in[NORM_X] : NULL;
            op->in[x_slot(op)] = norm->in[NORM_X];
            op->in[MAP_OF_X] = norm->out[0];
        }
    return norm->out[0] != NULL;
}

bool graph_defer_norms(Graph *graph, const Backend *backend) {
    graph_count_readers(graph);
    for (Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        if (op->type == &batch_norm_op && !op->in[OP_ADDEND] &&
            (op->activation.kind == ACTIVATION_NONE || op->activation.kind == ACTIVATION_RELU) &&
            !defer(graph, backend, op))
            return false;
    return true;
}
