#include "core/layers/over_time.h"

// Pixels already lie row by row, each with its channels together, so nothing moves.
static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    (void)settings;
    return layer_expect_image(x) ? image_as_sequence(layer, x) : NULL;
}

const LayerType to_sequence_layer = {
    .word = "to_sequence",
    .help = "makes an image's pixels the steps of a sequence, row by row",
    .build = build,
};
