#include "core/graph/graph.h"
#include "core/ops/pointwise.h"

// Folds `op` into the producer of its input, if nothing else wants the value in between. `ready[id]` is how
// many of the kept ops must have run before a tensor exists.
static bool fold(Graph *graph, int *ready, const Op *op) {
    Tensor *input = op->in[0], *addend = op->in[OP_ADDEND], *gate = op->in[OP_GATE];
    if (addend && ready[addend->id] > ready[input->id]) { // the later term can add the earlier
        addend = op->in[0];
        input = op->in[OP_ADDEND];
    }
    const int place = ready[input->id];
    if (place == 0 || input->readers != 1 || (gate && ready[gate->id] >= place))
        return false;
    Op *producer = &graph->ops[place - 1];
    if (!producer->type->has_epilogue || producer->out[0] != input ||
        producer->activation.kind != ACTIVATION_NONE || (addend && producer->in[OP_ADDEND]))
        return false;
    if (addend)
        producer->in[OP_ADDEND] = addend;
    producer->in[OP_GATE] = gate;
    producer->activation = op->activation;
    producer->out[0] = op->out[0];
    ready[op->out[0]->id] = place;
    return true;
}

bool graph_fuse(Graph *graph) {
    int *ready = POOL_NEW(graph->pool, int, graph->tensor_count), kept = 0;
    if (!ready)
        return false;
    graph_count_readers(graph);
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (op->type == &pointwise_op && fold(graph, ready, op))
            continue;
        graph->ops[kept++] = *op;
        for (int i = 0; i < OP_OUTPUTS; i++)
            if (op->out[i])
                ready[op->out[i]->id] = kept;
    }
    graph->op_count = kept;
    return true;
}
