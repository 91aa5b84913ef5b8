#include "core/ops/dense.h"

#include <string.h>

#include "core/layers/layer.h"
#include "core/ops/embedding.h"

typedef struct {
    int units;
    bool bias, per_pixel;
    const char *tie;
} Dense;

static const Option options[] = {
    {OPTION(Dense, units, read_int), NULL, "the number of outputs", .required = true, .min = 1},
    {OPTION(Dense, bias, read_bool), "true", "add a learned offset"},
    {OPTION(Dense, tie, read_text), NULL, "the name of an embedding, whose weight it shares"},
    {OPTION(Dense, per_pixel, read_bool), "false", "act on the channels of each pixel of an image"},
    {0},
};

static Tensor *embedding_weight(const Graph *graph, const char *name) {
    Suggestion suggestion = {.given = name};
    for (int i = 0; i < graph->op_count; i++) {
        const Op *op = &graph->ops[i];
        if (op->type == &embedding_op && strcmp(op->layer, name) == 0)
            return op->in[EMBEDDING_WEIGHT];
        if (op->type == &embedding_op)
            suggestion_offer(&suggestion, op->layer);
    }
    refuse("tie: there is no embedding called '%.100s' before this layer", name);
    if (*suggestion.all)
        suggestion_append(&suggestion);
    return NULL;
}

// A backward op adds to all its parameters' gradients or to none, so only the embedding, which has no bias,
// can come second to the weight.
static bool check_tie(const Graph *graph, const Dense *dense, const Tensor *x, const Tensor *weight) {
    for (int i = 0; i < graph->op_count; i++)
        if (graph->ops[i].type == &dense_op && graph->ops[i].in[LINEAR_WEIGHT] == weight)
            return refuse("tie: '%s' is tied to %s already, and takes only one", dense->tie,
                          graph->ops[i].layer);
    if (dense->units != tensor_rows(weight))
        return refuse("tie: '%s' has %d tokens, but this has %d units; a tied layer scores each token",
                      dense->tie, (int)tensor_rows(weight), dense->units);
    return tensor_width(x) == tensor_width(weight) ||
           refuse("tie: '%s' has size %d, but this gets %d features; make the layer before it as wide",
                  dense->tie, tensor_width(weight), tensor_width(x));
}

static Tensor *build_tied(Layer *layer, const Dense *dense, Tensor *x) {
    const Graph *graph = &layer->model->graph;
    Op op = {&dense_op, .in = {x, embedding_weight(graph, dense->tie)}};
    if (!op.in[LINEAR_WEIGHT] || !check_tie(graph, dense, x, op.in[LINEAR_WEIGHT]) ||
        !layer_refuse_whitening(layer))
        return NULL;

    if (dense->bias)
        op.in[LINEAR_BIAS] = layer_parameter(layer, "bias", STORAGE_PARAMETERS, (Shape)DIMS(dense->units),
                                             layer_bias_init(layer), tensor_width(x));
    return !dense->bias || op.in[LINEAR_BIAS] ? layer_apply(layer, op, 0) : NULL;
}

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const Dense *dense = settings;
    if (dense->per_pixel && !layer_expect_image(x))
        return NULL;
    if (x->shape.rank == 4 && !dense->per_pixel) {
        refuse("needs a vector, but gets an image of %s; put flatten or global_avg_pool before it",
               format_sample(x->shape).text);
        return NULL;
    }
    if (dense->tie)
        return build_tied(layer, dense, x);
    return layer_apply_linear(layer, (Op){&dense_op, .in = {x}}, 0,
                              (Shape)DIMS(dense->units, tensor_width(x)), dense->bias ? dense->units : 0);
}

const LayerType dense_layer = {
    .word = "dense",
    .help = "a fully connected layer on the last axis",
    .options = options,
    .options_size = sizeof(Dense),
    .build = build,
};
