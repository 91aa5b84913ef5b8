#include "core/layers/relative_attention.h"

#include "core/ops/query_biases.h"
#include "core/ops/segment_memory.h"
#include "core/ops/sinusoids.h"

// From x to `parts` times its width. As in the paper it has no bias: the queries have u and v.
static Tensor *project(Layer *layer, Tensor *x, int parts, const char *name) {
    if (!x || !shape_check_size((Shape)DIMS(parts, tensor_width(x), tensor_width(x))))
        return NULL;
    return layer_project(layer, x, parts * tensor_width(x), name, NULL, INIT_XAVIER_UNIFORM);
}

static Tensor *add_biases(Layer *layer, Tensor *queries) {
    static const char *const names[] = {[QUERY_U] = "content_bias", [QUERY_V] = "position_bias"};
    Op op = {&query_biases_op, .in = {queries}};
    for (int slot = QUERY_U; op.in[slot - 1] && slot <= QUERY_V; slot++)
        op.in[slot] = layer_parameter(layer, names[slot], STORAGE_PARAMETERS,
                                      (Shape)DIMS(tensor_width(queries)), (Init){INIT_ZEROS}, 1);
    return op.in[QUERY_V] ? layer_apply(layer, op, 0) : NULL;
}

// x behind its memory. `held` receives the count of the steps there that are real.
static Tensor *prepend_memory(Layer *layer, int memory, Tensor *x, Tensor **held) {
    Model *model = layer->model;
    if (!shape_check_size((Shape)DIMS(model->streams, memory + 1, tensor_width(x))))
        return NULL;
    Tensor *carried = layer_carried(layer, (Shape)DIMS(model->streams, memory * tensor_width(x) + 1));
    const SegmentMemoryAttributes attributes = {memory};
    const Op op = {&segment_memory_op, &attributes, {x, [SEGMENT_LENGTHS] = model->lengths, carried}};
    Tensor *joined = carried ? layer_apply(layer, op, sizeof attributes) : NULL;
    *held = joined ? graph_producer(&model->graph, joined)->out[SEGMENT_HELD] : NULL;
    return joined;
}

Tensor *relative_attention_build(Layer *layer, AttentionAttributes attributes, int memory, Tensor *x) {
    if (memory && !layer->model->is_stateful) {
        refuse("memory passes from one window of a corpus to the next, which needs data.stateful: true");
        return NULL;
    }
    Op op = {&relative_attention_op, &attributes, {[RELATIVE_LENGTHS] = layer->model->lengths}};
    op.in[RELATIVE_QUERIES] = add_biases(layer, project(layer, x, 1, "q_proj.weight"));
    if (!op.in[RELATIVE_QUERIES])
        return NULL;
    // A model that answers queries follows no streams, so its memory would always be empty.
    const bool remembers = memory && layer->model->streams;
    Tensor *context = remembers ? prepend_memory(layer, memory, x, &op.in[RELATIVE_HELD]) : x;
    op.in[RELATIVE_KEYS_VALUES] = project(layer, context, 2, "kv_proj.weight");
    if (!op.in[RELATIVE_KEYS_VALUES])
        return NULL;
    const SinusoidsAttributes sides = {attributes.causal};
    Tensor *sinusoids = layer_apply(layer, (Op){&sinusoids_op, &sides, {context}}, sizeof sides);
    op.in[RELATIVE_POSITIONS] = project(layer, sinusoids, 1, "position_proj.weight");
    return op.in[RELATIVE_POSITIONS] ? layer_apply(layer, op, sizeof attributes) : NULL;
}
