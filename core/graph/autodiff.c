// Reverse-mode differentiation: each op's rule names its backward op, and this file wires them up.
#include "core/graph/graph.h"
#include "core/ops/pointwise.h"

// The arrays are indexed by the ids of the forward tensors.
typedef struct {
    Graph *graph;
    bool *needed;       // the tensor depends on something trainable
    Tensor **gradients; // the sum of what has reached the tensor so far
    bool accumulate;
} Backward;

static void mark_needed(const Graph *graph, bool *needed) {
    for (int id = 0; id < graph->tensor_count; id++)
        needed[id] = graph->tensors[id]->trainable;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        for (int i = 0; i < OP_INPUTS && !op->type->is_constant; i++)
            if (op->in[i] && op->out[0] && needed[op->in[i]->id])
                needed[op->out[0]->id] = true;
}

// Adds one contribution to a tensor's gradient.
static bool contribute(Backward *backward, const Tensor *tensor, Tensor *part, const char *layer) {
    Tensor **gradient = &backward->gradients[tensor->id];
    if (tensor->trainable) // the op itself has added its part
        *gradient = part;
    if (!backward->needed[tensor->id] || tensor->trainable)
        return true;
    Op sum = {.type = &pointwise_op, .in = {part, [OP_ADDEND] = *gradient}, .layer = layer};
    *gradient = *gradient ? graph_apply(backward->graph, sum, 0) : part;
    return *gradient != NULL;
}

static bool differentiate_op(Backward *backward, const Op *forward, Tensor *output_gradient) {
    if (op_is_sum(forward))
        return contribute(backward, forward->in[0], output_gradient, forward->layer) &&
               contribute(backward, forward->in[OP_ADDEND], output_gradient, forward->layer);
    Op op = forward->type->gradient(forward, output_gradient);
    op.training = true;
    op.layer = forward->layer;
    // Among its parameters: a shared one has a gradient already, from a later layer.
    bool has_shared = false, has_own = false;
    for (int i = 0; i < OP_OWN_OUTPUTS; i++) {
        const Tensor *input = forward->in[i];
        if (!input || !backward->needed[input->id])
            continue;
        Tensor gradient = tensor_like(input);
        if (input->trainable) {
            gradient.storage = STORAGE_GRADIENTS;
            gradient.offset = input->offset;
            if (input->half_gradient)
                gradient = tensor_in_half(&gradient, output_gradient->dtype);
            has_shared |= backward->gradients[input->id] != NULL;
            has_own |= backward->gradients[input->id] == NULL;
        }
        op.out[i] = graph_tensor(backward->graph, gradient);
        if (!op.out[i])
            return false;
    }
    if (has_own && has_shared)
        return refuse("%s shares its weight with a later layer, but has a bias of its own", forward->layer);
    op.accumulate = has_shared || (has_own && backward->accumulate);
    bool ok = graph_append(backward->graph, op);
    for (int i = 0; ok && i < OP_OWN_OUTPUTS; i++)
        ok = !forward->in[i] || !op.out[i] || contribute(backward, forward->in[i], op.out[i], forward->layer);
    return ok;
}

bool graph_differentiate(Graph *graph, const Seed *seeds, int seed_count, bool accumulate) {
    Backward backward = {graph, POOL_NEW(graph->pool, bool, graph->tensor_count),
                         POOL_NEW(graph->pool, Tensor *, graph->tensor_count), accumulate};
    if (!backward.needed || !backward.gradients)
        return false;
    mark_needed(graph, backward.needed);
    const int forward_ops = graph->op_count;
    bool ok = true;
    for (int i = 0; ok && i < seed_count; i++)
        ok = contribute(&backward, seeds[i].output, seeds[i].gradient, "loss");
    for (int i = forward_ops - 1; ok && i >= 0; i--) {
        Op forward = graph->ops[i]; // a copy, because the list grows
        Tensor *gradient = forward.out[0] ? backward.gradients[forward.out[0]->id] : NULL;
        ok = !gradient || differentiate_op(&backward, &forward, gradient);
    }
    return ok;
}
