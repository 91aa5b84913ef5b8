#include "core/ops/dropout.h"

#include "core/layers/layer.h"

typedef struct {
    double rate;
    bool locked;
} Dropout;

static const Option options[] = {
    {OPTION(Dropout, rate, read_real), "0.5", "the share of values to zero", FRACTION},
    {OPTION(Dropout, locked, read_bool), "false", "one mask for all steps of a sequence, or all pixels"},
    {0},
};

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const Dropout *dropout = settings;
    DropoutAttributes attributes = {(float)dropout->rate, layer_random_salt(layer),
                                    dropout->locked ? DROP_CHANNELS : DROP_VALUES};
    return dropout->rate > 0 ? layer_apply(layer, (Op){&dropout_op, &attributes, {x}}, sizeof attributes) : x;
}

const LayerType dropout_layer = {
    .word = "dropout",
    .help = "zeroes values at random while training",
    .options = options,
    .options_size = sizeof(Dropout),
    .build = build,
};
