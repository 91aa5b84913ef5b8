#include "core/ops/class_token.h"

#include "core/layers/layer.h"

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    (void)settings;
    if (!layer_expect_sequence(x) || !layer_refuse_whitening(layer))
        return NULL;
    if (x->follows_tokens) {
        refuse(layer->model->predicts_next
                   ? "adds a step, but a language model needs exactly one for each token"
                   : "adds a step, but a text keeps one for each token; end it with first, last or "
                     "global_avg_pool");
        return NULL;
    }
    const int width = tensor_width(x);
    Init init = layer_init_or(layer, (Init){INIT_NORMAL, 0.02});
    Tensor *weight = layer_parameter(layer, "weight", STORAGE_PARAMETERS, (Shape)DIMS(width), init, width);
    return weight ? layer_apply(layer, (Op){&class_token_op, .in = {x, weight}}, 0) : NULL;
}

const LayerType class_token_layer = {
    .word = "class_token",
    .help = "puts a learned vector in front of a sequence",
    .build = build,
};
