// Many networks for the price of one, as in BatchEnsemble and TabM: they share their layers, and differ only
// in the factors that each multiplies some values by.
#include "core/layers/layer.h"
#include "core/ops/member_scale.h"
#include "core/ops/position_embedding.h"
#include "core/ops/sequence_pooling.h"

typedef struct {
    int members;
    Node *layers;
} Ensemble;

static const Option options[] = {
    {OPTION(Ensemble, members, read_int), "16", "the networks whose results are averaged", .min = 1,
     .max = 1024},
    {OPTION(Ensemble, layers, read_layers), NULL, "what they share; member_scale sets them apart",
     .required = true, .forms = FORM_LAYERS},
    {0},
};

// The members lie where a sequence has its steps, so a layer must treat each step by itself.
static bool check_members_stay_apart(const Graph *graph, int first_op) {
    bool differ = false;
    for (const Op *op = graph->ops + first_op; op < graph->ops + graph->op_count; op++) {
        differ |= op->type == &member_scale_op;
        if (op->type == &position_embedding_op || (op->type != &member_scale_op && !op->type->is_stepwise))
            return refuse(
                "%s would mix the members; an ensemble takes dense, dropout, layer_norm, activations and "
                "branches of those",
                op->layer);
    }
    return differ || refuse("its members would all be alike; start its layers with member_scale");
}

static Tensor *build_ensemble(Layer *layer, const void *settings, Tensor *x) {
    const Ensemble *ensemble = settings;
    const SequencePooling mean = SEQUENCE_AVERAGE;
    Model *model = layer->model;
    if (model->members || x->shape.rank != 2) {
        refuse(model->members ? "cannot lie in another ensemble" : "needs a vector, but gets %s values",
               format_sample(x->shape).text);
        return NULL;
    }
    Tensor *shared = layer_reshape(layer, x, (Shape)DIMS(1, 1, tensor_width(x)));
    const int first_op = model->graph.op_count;
    model->members = ensemble->members;
    Tensor *each = shared ? layer_branch(layer, ensemble->layers, shared) : NULL;
    model->members = 0;
    if (each)
        each->has_members = true;
    return each && check_members_stay_apart(&model->graph, first_op)
               ? layer_apply(layer, (Op){&sequence_pooling_op, &mean, {each}}, sizeof mean)
               : NULL;
}

const LayerType ensemble_layer = {
    .word = "ensemble",
    .help = "the mean of several networks that share their weights",
    .options = options,
    .options_size = sizeof(Ensemble),
    .build = build_ensemble,
    .has_layers = true,
};

// The factors that first set the members apart are random, and later ones start by changing nothing.
static Tensor *build_scale(Layer *layer, const void *settings, Tensor *x) {
    const int members = layer->model->members;
    (void)settings;
    if (!members) {
        refuse("belongs among the layers of an ensemble");
        return NULL;
    }
    const Init usual = x->shape.dims[1] < members ? (Init){INIT_NORMAL, 1} : (Init){INIT_ONES};
    Tensor *factors =
        layer_refuse_whitening(layer)
            ? layer_parameter(layer, "factors", STORAGE_PARAMETERS, (Shape)DIMS(members, tensor_width(x)),
                              layer->own_init ? layer->init : usual, 1)
            : NULL;
    return factors ? layer_apply(layer, (Op){&member_scale_op, .in = {x, factors}}, 0) : NULL;
}

const LayerType member_scale_layer = {
    .word = "member_scale",
    .help = "in an ensemble, multiplies by each member's own factors",
    .build = build_scale,
};
