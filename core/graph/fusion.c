#include "core/graph/graph.h"
#include "core/ops/pointwise.h"

// Indexed by tensor id.
typedef struct {
    int *readers;
    int *ready; // how many of the kept ops must have run before the tensor exists
} Uses;

// Folds `op` into the producer of its input, if nothing else wants the value in between.
static bool fold(Graph *graph, const Uses *uses, const Op *op) {
    Tensor *input = op->in[0], *addend = op->in[OP_ADDEND], *gate = op->in[OP_GATE];
    if (addend && uses->ready[addend->id] > uses->ready[input->id]) { // the later term can add the earlier
        addend = op->in[0];
        input = op->in[OP_ADDEND];
    }
    int ready = uses->ready[input->id];
    if (ready == 0 || uses->readers[input->id] != 1 || (gate && uses->ready[gate->id] >= ready))
        return false;
    Op *producer = &graph->ops[ready - 1];
    if (!producer->type->has_epilogue || producer->out[0] != input ||
        producer->activation.kind != ACTIVATION_NONE || (addend && producer->in[OP_ADDEND]))
        return false;
    if (addend)
        producer->in[OP_ADDEND] = addend;
    producer->in[OP_GATE] = gate;
    producer->activation = op->activation;
    producer->out[0] = op->out[0];
    uses->ready[op->out[0]->id] = ready;
    return true;
}

bool graph_fuse(Graph *graph) {
    Uses uses = {POOL_NEW(graph->pool, int, graph->tensor_count),
                 POOL_NEW(graph->pool, int, graph->tensor_count)};
    if (!uses.readers || !uses.ready)
        return false;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        for (int i = 0; i < OP_INPUTS; i++)
            if (op->in[i])
                uses.readers[op->in[i]->id]++;
    int kept = 0;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (op->type == &pointwise_op && fold(graph, &uses, op))
            continue;
        graph->ops[kept++] = *op;
        for (int i = 0; i < OP_OUTPUTS; i++)
            if (op->out[i])
                uses.ready[op->out[i]->id] = kept;
    }
    graph->op_count = kept;
    return true;
}
