#include "core/layers/layer.h"
#include "core/ops/dropout.h"

static const Option options[] = {
    {"rate", read_real, 0, NULL, "the share of samples to zero", .required = true, FRACTION},
    {0},
};

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const double rate = *(const double *)settings;
    DropoutAttributes attributes = {(float)rate, layer_random_salt(layer), DROP_SAMPLES};
    return rate > 0 ? layer_apply(layer, (Op){&dropout_op, &attributes, {x}}, sizeof attributes) : x;
}

const LayerType drop_path_layer = {
    .word = "drop_path",
    .help = "zeroes whole samples at random while training: stochastic depth",
    .options = options,
    .options_size = sizeof(double),
    .build = build,
};
