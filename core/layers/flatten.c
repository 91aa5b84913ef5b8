#include "core/layers/layer.h"
#include "core/ops/reshape.h"

// PyTorch's order, so that the next layer's weights mean the same in both.
static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    (void)settings;
    if (x->shape.rank == 3 && !layer_may_look_ahead(layer, "flatten joins all the steps"))
        return NULL;
    if (layer_is_padded(layer, x)) {
        refuse(
            "needs sequences of one length, but these differ; use last, global_avg_pool or global_max_pool");
        return NULL;
    }
    int channels = tensor_width(x), places = (int)tensor_rows(x);
    if (x->shape.rank == 4 && channels > 1 && places > 1)
        x = layer_apply(
            layer, (Op){&transpose_op, .in = {layer_reshape(layer, x, (Shape)DIMS(1, places, channels))}}, 0);
    return layer_reshape(layer, x, (Shape)DIMS(1, places * channels));
}

const LayerType flatten_layer = {
    .word = "flatten",
    .help = "makes a vector, in C, H, W order",
    .build = build,
};
