#include "core/graph/graph.h"

Tensor *graph_tensor(Graph *graph, Tensor description) {
    description.id = graph->tensor_count;
    Tensor *tensor =
        shape_check_size(description.shape) ? pool_copy(graph->pool, &description, sizeof *tensor) : NULL;
    return tensor && POOL_APPEND(graph->pool, graph->tensors, graph->tensor_count, tensor) ? tensor : NULL;
}

bool graph_append(Graph *graph, Op op) {
    if (op.type->is_view && op.out[0])
        op.out[0]->viewed = tensor_owner(op.in[0]);
    return POOL_APPEND(graph->pool, graph->ops, graph->op_count, op);
}

Op *graph_add(Graph *graph, Op op) {
    Tensor outputs[OP_OUTPUTS] = {0};
    if (!op.type->infer(&op, outputs))
        return NULL;
    for (int i = 0; i < OP_OUTPUTS; i++) {
        op.out[i] = outputs[i].shape.rank ? graph_tensor(graph, outputs[i]) : NULL;
        if (outputs[i].shape.rank && !op.out[i])
            return NULL;
    }
    return graph_append(graph, op) ? &graph->ops[graph->op_count - 1] : NULL;
}

Tensor *graph_apply(Graph *graph, Op op, size_t attribute_bytes) {
    if (attribute_bytes) {
        op.attributes = pool_copy(graph->pool, op.attributes, attribute_bytes);
        if (!op.attributes)
            return NULL;
    }
    const Op *added = graph_add(graph, op);
    return added ? added->out[0] : NULL;
}

bool graph_instantiate(Graph *graph, const Graph *model, bool training, Tensor **counterparts) {
    for (int id = 0; id < model->tensor_count; id++) {
        if (model->tensors[id]->storage == STORAGE_ARENA) // the input, or an output that its op will create
            continue;
        counterparts[id] = graph_tensor(graph, *model->tensors[id]);
        if (!counterparts[id])
            return false;
    }
    for (const Op *original = model->ops; original < model->ops + model->op_count; original++) {
        Op op = *original;
        op.training = training;
        for (int i = 0; i < OP_INPUTS; i++)
            op.in[i] = op.in[i] ? counterparts[op.in[i]->id] : NULL;
        if (op.type->training_only && !training) {
            counterparts[original->out[0]->id] = op.in[0];
            continue;
        }
        const Op *added = graph_add(graph, op);
        if (!added) {
            error_prepend("%s: ", op.layer);
            return false;
        }
        for (int i = 0; i < OP_OUTPUTS; i++)
            if (original->out[i])
                counterparts[original->out[i]->id] = added->out[i];
    }
    return true;
}
