#include "core/graph/graph.h"

Tensor *graph_tensor(Graph *graph, Tensor description) {
    description.id = graph->tensor_count;
    Tensor *tensor =
        shape_check_size(description.shape) ? pool_copy(graph->pool, &description, sizeof *tensor) : NULL;
    return tensor && POOL_APPEND(graph->pool, graph->tensors, graph->tensor_count, tensor) ? tensor : NULL;
}

Tensor *graph_flat(Graph *graph, Storage storage, DType dtype, Range values) {
    if (values.end - values.begin > INT32_MAX) {
        refuse("a parameter with its padding is past the limit of 2^31 elements");
        return NULL;
    }
    return graph_tensor(graph, (Tensor){.shape = DIMS((int)(values.end - values.begin)),
                                        .dtype = dtype,
                                        .storage = storage,
                                        .offset = values.begin * dtype_bytes(dtype)});
}

Tensor *graph_view(Graph *graph, Tensor *owner, Shape shape, int64_t within) {
    return graph_tensor(graph,
                        (Tensor){.shape = shape, .dtype = owner->dtype, .viewed = owner, .within = within});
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

bool graph_add_output(Graph *graph, Tensor *tensor) {
    return POOL_APPEND(graph->pool, graph->outputs, graph->output_count, tensor);
}

Op *graph_producer(const Graph *graph, const Tensor *tensor) {
    for (int i = graph->op_count - 1; i >= 0; i--) // it is mostly among the last
        if (graph->ops[i].out[0] == tensor)
            return &graph->ops[i];
    return NULL;
}

void graph_count_readers(Graph *graph) {
    for (int id = 0; id < graph->tensor_count; id++)
        graph->tensors[id]->readers = 0;
    for (int i = 0; i < graph->output_count; i++)
        tensor_owner(graph->outputs[i])->readers++;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        for (int i = 0; i < OP_INPUTS && !op->type->is_view; i++)
            if (op->in[i])
                tensor_owner(op->in[i])->readers++;
}

void graph_place_views(Graph *graph) {
    for (int id = 0; id < graph->tensor_count; id++) {
        Tensor *tensor = graph->tensors[id];
        tensor->storage = tensor_owner(tensor)->storage;
        tensor->offset = tensor_owner(tensor)->offset + tensor->within;
    }
}

static bool tensors_overlap(const Tensor *a, const Tensor *b, bool planned) {
    if (a->storage != b->storage || (a->storage == STORAGE_ARENA && !planned))
        return a == b;
    return a->offset < b->offset + tensor_bytes(b) && b->offset < a->offset + tensor_bytes(a);
}

bool ops_conflict(const Op *first, const Op *second, bool planned) {
    for (int i = 0; i < OP_OPERANDS; i++)
        for (int j = 0; op_operand(first, i) && j < OP_OPERANDS; j++)
            if (op_operand(second, j) && (op_writes(first, i) || op_writes(second, j)) &&
                tensors_overlap(tensor_owner(op_operand(first, i)), tensor_owner(op_operand(second, j)),
                                planned))
                return true;
    return false;
}

bool *graph_find_used(const Graph *graph, Pool *pool) {
    bool *used = POOL_NEW(pool, bool, graph->tensor_count);
    for (int i = 0; used && i < graph->output_count; i++)
        used[graph->outputs[i]->id] = true;
    for (int index = graph->op_count - 1; used && index >= 0; index--) {
        const Op *op = &graph->ops[index];
        for (int i = 0; used[op->out[0]->id] && i < OP_INPUTS; i++)
            if (op->in[i])
                used[op->in[i]->id] = true;
    }
    return used;
}

bool graph_instantiate(Graph *graph, const Graph *model, bool training, Tensor **counterparts) {
    const bool *used = graph_find_used(model, graph->pool);
    if (!used)
        return false;
    for (int id = 0; id < model->tensor_count; id++) {
        if (model->tensors[id]->storage == STORAGE_ARENA) // the input, or an output that its op will create
            continue;
        counterparts[id] = graph_tensor(graph, *model->tensors[id]);
        if (!counterparts[id])
            return false;
    }
    for (const Op *original = model->ops; original < model->ops + model->op_count; original++) {
        if (!used[original->out[0]->id])
            continue;
        Op op = *original;
        op.training = training;
        for (int i = 0; i < OP_INPUTS; i++)
            op.in[i] = op.in[i] ? counterparts[op.in[i]->id] : NULL;
        if (training ? op.evaluation_only : op.type->training_only) {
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
