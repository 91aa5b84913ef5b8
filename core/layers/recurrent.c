// The LSTM and the GRU. A layer's variant is its number of gates.
#include "core/ops/recurrent.h"

#include <limits.h>

#include "core/layers/layer.h"
#include "core/ops/concat.h"
#include "core/ops/dense.h"
#include "core/ops/sequence_pooling.h"

typedef struct {
    int units;
    bool bidirectional;
    double weight_dropout;
    enum { OUTPUT_SEQUENCE, OUTPUT_LAST } output;
} Recurrent;

static const Option options[] = {
    {OPTION(Recurrent, units, read_int), NULL, "the size of its state, in each direction", .required = true,
     .min = 1, .max = INT_MAX / LSTM_VALUES},
    {OPTION(Recurrent, bidirectional, read_bool), "false", "read backwards too, and join the two results"},
    {OPTION(Recurrent, weight_dropout, read_real), "0", "the share of recurrent weights to zero in each step",
     FRACTION},
    {OPTION(Recurrent, output, read_choice), "sequence", "every step, or each direction's final state",
     CHOICES("sequence", "last")},
    {0},
};

enum { WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, PARAMETERS };

// By default PyTorch scales all four by the units, whatever the width of the input.
static bool add_parameters(Layer *layer, int units, int features, bool reverse, Tensor *out[PARAMETERS]) {
    static const char *const suffixes[2][PARAMETERS] = {
        {"weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"},
        {"weight_ih_l0_reverse", "weight_hh_l0_reverse", "bias_ih_l0_reverse", "bias_hh_l0_reverse"}};
    const int rows = layer->type->variant * units;
    const bool usual = layer->init.scheme == INIT_DEFAULT;
    for (int i = 0; i < PARAMETERS; i++) {
        int width = i == WEIGHT_IH ? features : units;
        Shape shape = i < BIAS_IH ? (Shape)DIMS(rows, width) : (Shape)DIMS(rows);
        out[i] =
            layer_parameter(layer, suffixes[reverse][i], STORAGE_PARAMETERS, shape,
                            usual || i < BIAS_IH ? layer->init : (Init){INIT_ZEROS}, usual ? units : width);
        if (!out[i])
            return false;
    }
    return true;
}

static Tensor *build_direction(Layer *layer, const Recurrent *recurrent, bool reverse, Tensor *x) {
    Model *model = layer->model;
    const int gates = layer->type->variant;
    Tensor *parameters[PARAMETERS],
        *carried =
            model->streams
                ? layer_carried(layer, (Shape)DIMS(model->streams, recurrent_states(gates), recurrent->units))
                : NULL;
    if ((model->streams && !carried) ||
        !add_parameters(layer, recurrent->units, tensor_width(x), reverse, parameters))
        return NULL;
    int salt = layer_random_salt(layer);
    RecurrentAttributes attributes = {reverse, {(float)recurrent->weight_dropout, reverse ? -salt : salt}};
    Tensor *projected =
        layer_apply(layer, (Op){&dense_op, .in = {x, parameters[WEIGHT_IH], parameters[BIAS_IH]}}, 0);
    Op op = {gates == LSTM_GATES ? &lstm_op : &gru_op,
             &attributes,
             {projected, parameters[WEIGHT_HH], parameters[BIAS_HH], model->lengths, carried}};
    Tensor *y = layer_apply(layer, op, sizeof attributes);
    if (recurrent->output == OUTPUT_SEQUENCE)
        return y;
    SequencePooling end = reverse ? SEQUENCE_FIRST : SEQUENCE_LAST;
    return layer_apply(layer, (Op){&sequence_pooling_op, &end, {y, model->lengths}}, sizeof end);
}

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    const Recurrent *recurrent = settings;
    if (!layer_expect_sequence(x) || !layer_refuse_whitening(layer) ||
        (recurrent->bidirectional &&
         !layer_may_look_ahead(layer, "a bidirectional layer reads the later tokens too")) ||
        (recurrent->output == OUTPUT_LAST &&
         !layer_may_look_ahead(layer, "the final state has seen every token")))
        return NULL;
    Tensor *onward = build_direction(layer, recurrent, false, x);
    if (!onward || !recurrent->bidirectional)
        return onward;
    Tensor *back = build_direction(layer, recurrent, true, x);
    return back ? layer_apply(layer, (Op){&concat_op, .in = {onward, back}}, 0) : NULL;
}

const LayerType lstm_layer = {
    .word = "lstm",
    .help = "a long short-term memory over a sequence",
    .options = options,
    .options_size = sizeof(Recurrent),
    .build = build,
    .variant = LSTM_GATES,
};

const LayerType gru_layer = {
    .word = "gru",
    .help = "a gated recurrent unit over a sequence",
    .options = options,
    .options_size = sizeof(Recurrent),
    .build = build,
    .variant = GRU_GATES,
};
