#include "core/ops/attention.h"

#include "core/layers/layer.h"
#include "core/layers/relative_attention.h"
#include "core/ops/rotary.h"

typedef struct {
    int heads;
    bool causal;
    double dropout;
    int key_heads, head_size; // 0 for their defaults
    bool bias;
    enum { POSITION_NONE, POSITION_RELATIVE, POSITION_ROTARY } position;
    double rotary_base;
    int memory;
} Attention;

static const Option options[] = {
    {OPTION(Attention, heads, read_int), NULL, "the number of heads, which share out the features",
     .required = true, .min = 1},
    {OPTION(Attention, causal, read_bool), "false", "a step sees only itself and those before it"},
    {OPTION(Attention, dropout, read_real), "0", "the share of attention weights to zero", FRACTION},
    {OPTION(Attention, key_heads, read_int), NULL,
     "fewer heads of keys and values, each for a group of the others", .min = 1},
    {OPTION(Attention, head_size, read_int), NULL,
     "the features of a head; by default its share of the input's", .min = 1, .max = 1 << 14},
    {OPTION(Attention, bias, read_bool), "true", "the projections add a learned offset"},
    {OPTION(Attention, position, read_choice), "none", "how a score depends on where its two steps are",
     CHOICES("none", "relative", "rotary")},
    {OPTION(Attention, rotary_base, read_real), NULL,
     "with position: rotary, the base of its wavelengths; 10000 by default", .min = 1},
    {OPTION(Attention, memory, read_int), "0", "the steps of a stream's earlier windows that it sees too",
     .max = LONGEST_MEMORY},
    {0},
};

static bool check(const Layer *layer, const Attention *attention, const Tensor *x) {
    if (!layer_expect_sequence(x))
        return false;
    if (!attention->head_size && tensor_width(x) % attention->heads)
        return refuse("%d heads cannot share %d features evenly", attention->heads, tensor_width(x));
    if (attention->key_heads && attention->heads % attention->key_heads)
        return refuse("%d heads cannot share %d key_heads evenly", attention->heads, attention->key_heads);
    if (attention->rotary_base > 0 && attention->position != POSITION_ROTARY)
        return refuse("rotary_base needs position: rotary");
    if (attention->memory && attention->position != POSITION_RELATIVE)
        return refuse("memory needs position: relative, to tell its steps from those of the window");
    if (attention->position == POSITION_RELATIVE &&
        (attention->key_heads || attention->head_size || !attention->bias))
        return refuse(
            "position: relative has its own projections, so it takes no key_heads, head_size or bias");
    return layer_refuse_whitening(layer) &&
           (attention->causal || layer_may_look_ahead(layer, "this attention does; set causal: true"));
}

// Queries, keys and values, with as many heads of each.
static Tensor *project_inputs(Layer *layer, const Attention *attention, Tensor *x) {
    const double usual_base = 10000;
    const RotaryAttributes heads = {
        .heads = attention->heads,
        .key_heads = attention->key_heads ? attention->key_heads : attention->heads,
        .head_size = attention->head_size ? attention->head_size : tensor_width(x) / attention->heads,
        .base = attention->position != POSITION_ROTARY ? 0
                : attention->rotary_base > 0           ? attention->rotary_base
                                                       : usual_base};
    if (!shape_check_size((Shape)DIMS(3, heads.heads, heads.head_size)))
        return NULL;
    if (heads.base > 0 && heads.head_size % 2) {
        refuse("position: rotary turns pairs of features, but a head has %d", heads.head_size);
        return NULL;
    }
    Tensor *qkv =
        layer_project(layer, x, (heads.heads + 2 * heads.key_heads) * heads.head_size, "in_proj_weight",
                      attention->bias ? "in_proj_bias" : NULL, INIT_XAVIER_UNIFORM);
    return heads.base > 0 || heads.key_heads < heads.heads
               ? layer_apply(layer, (Op){&rotary_op, &heads, {qkv}}, sizeof heads)
               : qkv;
}

static Tensor *attend(Layer *layer, const Attention *attention, Tensor *x) {
    const AttentionAttributes attributes = {.heads = attention->heads,
                                            .causal = attention->causal,
                                            .dropout = {(float)attention->dropout, layer_random_salt(layer)}};
    if (attention->position == POSITION_RELATIVE)
        return relative_attention_build(layer, attributes, attention->memory, x);
    Op op = {&attention_op,
             &attributes,
             {project_inputs(layer, attention, x), [ATTENTION_LENGTHS] = layer->model->lengths}};
    return layer_apply(layer, op, sizeof attributes);
}

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const Attention *attention = settings;
    if (!check(layer, attention, x))
        return NULL;
    return layer_project(layer, attend(layer, attention, x), tensor_width(x), "out_proj.weight",
                         attention->bias ? "out_proj.bias" : NULL, INIT_DEFAULT);
}

const LayerType attention_layer = {
    .word = "attention",
    .help = "multi-head self-attention over a sequence",
    .options = options,
    .options_size = sizeof(Attention),
    .build = build,
};
