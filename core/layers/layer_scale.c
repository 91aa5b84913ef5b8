#include "core/ops/layer_scale.h"

#include "core/layers/layer.h"

// It takes the place of the `init` that every item has.
static const Option options[] = {
    {"init", read_real, 0, "1e-5", "the value that every factor starts at", .max = 1e6}, {0}};

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const Init init = {INIT_CONSTANT, .value = *(const double *)settings};
    Tensor *gamma =
        layer_parameter(layer, "gamma", STORAGE_PARAMETERS, (Shape)DIMS(tensor_width(x)), init, 1);
    return gamma ? layer_apply(layer, (Op){&layer_scale_op, .in = {x, gamma}}, 0) : NULL;
}

const LayerType layer_scale_layer = {
    .word = "layer_scale",
    .help = "multiplies each channel by a learned factor",
    .options = options,
    .options_size = sizeof(double),
    .build = build,
};
