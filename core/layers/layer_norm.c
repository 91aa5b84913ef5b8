#include "core/ops/layer_norm.h"

#include "core/layers/layer.h"

enum { CENTRED, RMS };

typedef struct {
    double eps;
} LayerNorm;

static const Option options[] = {
    {OPTION(LayerNorm, eps, read_real), "1e-5", "added to the variance", .above_min = true},
    {0},
};

// PyTorch's default is the epsilon of the type, here of a float.
static const Option rms_options[] = {
    {OPTION(LayerNorm, eps, read_real), "1.1920929e-7", "added to the mean square", .above_min = true},
    {0},
};

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const LayerNorm *norm = settings;
    const bool is_rms = layer->type->variant == RMS;
    Init scale;
    if (!layer_scale_init(layer, true, &scale))
        return NULL;
    const Shape shape = DIMS(tensor_width(x));
    Op op = {&layer_norm_op, &(LayerNormAttributes){(float)norm->eps, is_rms}, {x}};
    op.in[NORM_WEIGHT] = layer_parameter(layer, "weight", STORAGE_PARAMETERS, shape, scale, 1);
    if (op.in[NORM_WEIGHT] && !is_rms)
        op.in[NORM_BIAS] = layer_parameter(layer, "bias", STORAGE_PARAMETERS, shape, (Init){INIT_ZEROS}, 1);
    return op.in[is_rms ? NORM_WEIGHT : NORM_BIAS] ? layer_apply(layer, op, sizeof(LayerNormAttributes))
                                                   : NULL;
}

const LayerType layer_norm_layer = {
    .word = "layer_norm",
    .help = "normalises the features of each vector, step or pixel",
    .options = options,
    .options_size = sizeof(LayerNorm),
    .build = build,
    .variant = CENTRED,
};

const LayerType rms_norm_layer = {
    .word = "rms_norm",
    .help = "divides the features of each vector, step or pixel by their root mean square",
    .options = rms_options,
    .options_size = sizeof(LayerNorm),
    .build = build,
    .variant = RMS,
};
