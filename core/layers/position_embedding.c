#include "core/ops/position_embedding.h"

#include "core/layers/layer.h"

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    (void)settings;
    if (!layer_expect_sequence(x) || !layer_refuse_whitening(layer))
        return NULL;
    Init init = layer->init.scheme == INIT_DEFAULT ? (Init){INIT_NORMAL, 1} : layer->init;
    Tensor *weight = layer_parameter(layer, "weight", STORAGE_PARAMETERS,
                                     (Shape)DIMS(x->shape.dims[1], tensor_width(x)), init, tensor_width(x));
    return weight ? layer_apply(layer, (Op){&position_embedding_op, .in = {x, weight}}, 0) : NULL;
}

const LayerType position_embedding_layer = {
    "position_embedding", "adds a learned vector for each step of a sequence", .build = build};
