#include "core/layers/layer.h"

// Pixels already lie row by row, each with its channels together, so nothing moves.
static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    (void)settings;
    return layer_expect_image(x)
               ? layer_reshape(layer, x, (Shape)DIMS(1, (int)tensor_rows(x), tensor_width(x)))
               : NULL;
}

const LayerType to_sequence_layer = {
    "to_sequence", "makes an image's pixels the steps of a sequence, row by row", .build = build};
