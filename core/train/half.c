#include "core/train/half.h"

#include "core/ops/dense.h"

void half_choose_activations(Engine *engine) {
    const DType dtype = activation_dtype(engine->backend->precision);
    Graph *graph = &engine->model.graph;
    for (Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        op->output_dtype = dtype;
    engine->bytes[STORAGE_HALF_PARAMETERS] = dtype_is_half(dtype) ? engine->bytes[STORAGE_PARAMETERS] / 2 : 0;
}

// Every pass must choose alike, because the gradient's length is taken over both storages.
void half_choose_gradients(Engine *engine, const Batching *batching) {
    Graph *graph = &engine->model.graph;
    const bool is_one_pass =
        batching->ranks <= 1 && batching_passes(batching, batching_largest_share(batching)) == 1;
    const int64_t bytes = is_one_pass ? engine->bytes[STORAGE_HALF_PARAMETERS] : 0;
    graph_count_readers(graph);
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        for (int slot = LINEAR_WEIGHT; op->type->is_linear && slot <= LINEAR_BIAS && op->in[slot]; slot++)
            op->in[slot]->half_gradient = bytes && op->in[LINEAR_WEIGHT]->readers == 1;
    engine->bytes[STORAGE_HALF_GRADIENTS] = bytes;
}
