#include "core/engine/muon_update.h"

#include "core/engine/exchanges.h"
#include "core/ops/muon.h"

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

static Shape matrix_shape(const Parameter *parameter) {
    const int rows = parameter->tensor->shape.dims[0];
    return (Shape)DIMS(rows, (int)(tensor_count(parameter->tensor) / rows));
}

static bool add_whole(Graph *graph, const UpdateSetting *setting, const Parameter *parameter, Op op) {
    const int64_t first = parameter_room(parameter).begin;
    const Range values = {first, first + tensor_count(parameter->tensor)};
    op.in[UPDATE_PARAMETERS] = graph_flat(graph, STORAGE_PARAMETERS, DTYPE_F32, values);
    op.in[UPDATE_GRADIENTS] = update_gradients(graph, setting, values, parameter->tensor->half_gradient);
    op.in[UPDATE_FIRST_MOMENT] = graph_flat(graph, STORAGE_FIRST_MOMENT, DTYPE_F32, values);
    for (int slot = UPDATE_PARAMETERS; slot <= UPDATE_FIRST_MOMENT; slot++) {
        if (!op.in[slot])
            return false;
        op.in[slot]->shape = matrix_shape(parameter);
    }
    return graph_add(graph, op) != NULL;
}

// Copies this rank's share of a matrix in the arena to its storage. The share's padding stays as it is.
static bool keep_share(Graph *graph, Shards shards, const Parameter *parameter, Tensor *matrix,
                       Storage storage) {
    const Range own = own_share(shards, storage, parameter_room(parameter));
    const int64_t first = shards.rank * (own.end - own.begin),
                  count = min64(own.end - own.begin, tensor_count(matrix) - first);
    return count <= 0 ||
           add_copy_between(graph,
                            graph_view(graph, tensor_owner(matrix), (Shape)DIMS((int)count),
                                       first * dtype_bytes(matrix->dtype)),
                            graph_flat(graph, storage, matrix->dtype, (Range){own.begin, own.begin + count}));
}

// Newton-Schulz steps need the whole matrix. So every rank gathers it, takes the step that it would take
// without shards, and keeps its own share of the results. The arena holds one matrix's at a time.
static bool add_sharded(Graph *graph, const UpdateSetting *setting, const Parameter *parameter, Op op) {
    static const Storage storages[] = {[UPDATE_PARAMETERS] = STORAGE_PARAMETERS,
                                       [UPDATE_GRADIENTS] = STORAGE_GRADIENTS,
                                       [UPDATE_FIRST_MOMENT] = STORAGE_FIRST_MOMENT};
    const Shards shards = setting->shards;
    const Shape shape = matrix_shape(parameter);
    for (int slot = 0; slot < COUNT_OF(storages); slot++) {
        const Range own = own_share(shards, storages[slot], parameter_room(parameter));
        const bool is_last = slot == COUNT_OF(storages) - 1;
        Tensor *all = add_gather(graph, shards, graph_flat(graph, storages[slot], DTYPE_F32, own), is_last);
        if (!all || !(op.in[slot] = graph_view(graph, all, shape, 0)))
            return false;
    }
    const bool rounds = dtype_is_half(op.output_dtype);
    if (rounds && !(op.out[0] = graph_tensor(graph, (Tensor){.shape = shape, .dtype = op.output_dtype})))
        return false;
    return graph_append(graph, op) &&
           keep_share(graph, shards, parameter, op.in[UPDATE_PARAMETERS], STORAGE_PARAMETERS) &&
           keep_share(graph, shards, parameter, op.in[UPDATE_FIRST_MOMENT], STORAGE_FIRST_MOMENT) &&
           (!rounds || keep_share(graph, shards, parameter, op.out[0], STORAGE_HALF_PARAMETERS));
}

bool add_muon_update(Graph *graph, const UpdateSetting *setting, const Parameter *parameter, Tensor *factor) {
    const OptimizerSettings *optimizer = setting->optimizer;
    const MuonAttributes attributes = {.lr_scale = (float)parameter->lr_scale,
                                       .weight_decay = (float)optimizer->weight_decay,
                                       .momentum = (float)optimizer->momentum,
                                       .steps = optimizer->ns_steps,
                                       .nesterov = optimizer->nesterov,
                                       .rescales = optimizer->rescale};
    const Op op = {.type = &muon_op,
                   .attributes = pool_copy(graph->pool, &attributes, sizeof attributes),
                   .in = {[UPDATE_FACTOR] = factor},
                   .output_dtype = activation_dtype(setting->backend),
                   .layer = "optimizer"};
    return op.attributes && (setting->shards.mode ? add_sharded : add_whole)(graph, setting, parameter, op);
}
