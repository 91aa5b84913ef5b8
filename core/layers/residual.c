#include "core/layers/layer.h"
#include "core/ops/pointwise.h"

typedef struct {
    Node *body, *shortcut;
} Residual;

static const Option options[] = {
    {OPTION(Residual, body, read_layers), NULL, "a list of layers", .required = true, .forms = FORM_LAYERS},
    {OPTION(Residual, shortcut, read_layers), NULL, "a list of layers; the identity by default",
     .forms = FORM_LAYERS},
    {0},
};

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const Residual *residual = settings;
    Tensor *body = layer_branch(layer, residual->body, x);
    Tensor *shortcut = body ? layer_branch(layer, residual->shortcut, x) : NULL;
    if (!shortcut)
        return NULL;
    if (!shape_equal(body->shape, shortcut->shape)) {
        refuse("cannot add the body's %s to the shortcut's %s; give it a shortcut that makes the same shape",
               format_sample(body->shape).text, format_sample(shortcut->shape).text);
        return NULL;
    }
    return layer_apply(layer, (Op){&pointwise_op, .in = {body, [OP_ADDEND] = shortcut}}, 0);
}

const LayerType residual_layer = {
    .word = "residual",
    .help = "the sum of two branches",
    .options = options,
    .options_size = sizeof(Residual),
    .build = build,
    .has_layers = true,
};
