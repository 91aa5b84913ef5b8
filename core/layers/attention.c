#include "core/ops/attention.h"

#include "core/layers/layer.h"
#include "core/ops/dense.h"

typedef struct {
    int heads;
    bool causal;
    double dropout;
} Attention;

static const Option options[] = {
    {OPTION(Attention, heads, read_int), NULL, "the number of heads, which share out the features",
     .required = true, .min = 1},
    {OPTION(Attention, causal, read_bool), "false", "a step sees only itself and those before it"},
    {OPTION(Attention, dropout, read_real), "0", "the share of attention weights to zero", .max = 1,
     .below_max = true},
    {0},
};

static bool check(const Layer *layer, const Attention *attention, const Tensor *x) {
    if (!layer_expect_sequence(x))
        return false;
    if (tensor_width(x) % attention->heads)
        return refuse("%d heads cannot share %d features evenly", attention->heads, tensor_width(x));
    return layer_refuse_whitening(layer) &&
           (attention->causal || layer_may_look_ahead(layer, "this attention does; set causal: true"));
}

// A dense op from x to `parts` times its width, whose bias starts at zero.
static Tensor *project(Layer *layer, Tensor *x, int parts, const char *weight, const char *bias,
                       InitScheme usual) {
    const int width = tensor_width(x);
    if (!shape_check_size((Shape)DIMS(parts, width, width)))
        return NULL;
    Init init = layer->init.scheme == INIT_DEFAULT ? (Init){usual} : layer->init;
    Op op = {&dense_op, .in = {x}};
    op.in[LINEAR_WEIGHT] =
        layer_parameter(layer, weight, STORAGE_PARAMETERS, (Shape)DIMS(parts * width, width), init, width);
    if (op.in[LINEAR_WEIGHT])
        op.in[LINEAR_BIAS] = layer_parameter(layer, bias, STORAGE_PARAMETERS, (Shape)DIMS(parts * width),
                                             (Init){INIT_ZEROS}, width);
    return op.in[LINEAR_BIAS] ? layer_apply(layer, op, 0) : NULL;
}

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const Attention *attention = settings;
    if (!check(layer, attention, x))
        return NULL;
    AttentionAttributes attributes = {
        attention->heads, attention->causal, {(float)attention->dropout, layer_random_salt(layer)}};
    Tensor *qkv = project(layer, x, 3, "in_proj_weight", "in_proj_bias", INIT_XAVIER_UNIFORM);
    Op op = {&attention_op, &attributes, {qkv, [ATTENTION_LENGTHS] = layer->model->lengths}};
    Tensor *mixed = layer_apply(layer, op, sizeof attributes);
    return mixed ? project(layer, mixed, 1, "out_proj.weight", "out_proj.bias", INIT_DEFAULT) : NULL;
}

const LayerType attention_layer = {"attention", "multi-head self-attention over a sequence", options,
                                   sizeof(Attention), build};
