#include "core/engine/hidden_matrices.h"

static bool is_matrix(const Tensor *tensor) {
    return tensor && tensor->storage == STORAGE_PARAMETERS && tensor->shape.rank > 1;
}

// Going back from the outputs, a tensor is `late` until a product has been passed.
bool *find_hidden_matrices(Pool *pool, const Model *model) {
    const Graph *graph = &model->graph;
    bool *hidden = POOL_NEW(pool, bool, model->parameter_count),
         *late = POOL_NEW(pool, bool, graph->tensor_count),
         *left_out = POOL_NEW(pool, bool, graph->tensor_count);
    if (!hidden || !late || !left_out)
        return NULL;
    for (int i = 0; i < graph->output_count; i++)
        late[graph->outputs[i]->id] = true;
    for (int index = graph->op_count - 1; index >= 0; index--) {
        const Op *op = &graph->ops[index];
        const bool multiplies = op_flops(op) > 0, is_late = op->out[0] && late[op->out[0]->id];
        bool has_matrix = false;
        for (int i = 0; i < OP_INPUTS; i++)
            if (is_matrix(op->in[i])) {
                has_matrix = true;
                left_out[op->in[i]->id] |= is_late || !multiplies;
            }
        for (int i = 0; is_late && !(has_matrix && multiplies) && i < OP_INPUTS; i++)
            if (op->in[i])
                late[op->in[i]->id] = true;
    }
    for (int i = 0; i < model->parameter_count; i++)
        hidden[i] = is_matrix(model->parameters[i].tensor) && !left_out[model->parameters[i].tensor->id];
    return hidden;
}
