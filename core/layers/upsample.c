#include "core/ops/upsample.h"

#include "core/layers/layer.h"

static const char *const modes[] = {"nearest", "bilinear", NULL};

static const Option options[] = {
    {OPTION(UpsampleAttributes, scale, read_int_pair), "2", "N or [H, W]", .min = 1, .max = 1 << 14},
    {OPTION(UpsampleAttributes, mode, read_choice), "nearest", "how pixels are filled in", .choices = modes},
    {0},
};

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    return layer_expect_image(x)
               ? layer_apply(layer, (Op){&upsample_op, settings, {x}}, sizeof(UpsampleAttributes))
               : NULL;
}

const LayerType upsample_layer = {
    .word = "upsample",
    .help = "enlarges an image by a whole factor",
    .options = options,
    .options_size = sizeof(UpsampleAttributes),
    .build = build,
};
