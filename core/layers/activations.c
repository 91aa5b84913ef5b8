#include "core/layers/layer.h"
#include "core/ops/pointwise.h"
#include "core/ops/softmax.h"

// Each of these has one number, so its settings are just a double.
static const Option slope[] = {{"slope", read_real, 0, "0.01", "for negative values", .max = 1}, {0}};
static const Option alpha[] = {{"alpha", read_real, 0, "1", "how far negative values reach", .max = 1e6},
                               {0}};
static const Option factor[] = {
    {"factor", read_real, 0, NULL, "the number to multiply by", .required = true, .min = -1e30, .max = 1e30},
    {0},
};

static Tensor *build(Layer *layer, const void *settings, Tensor *x) {
    Activation activation = {(ActivationKind)layer->type->variant, (float)*(const double *)settings};
    return layer_apply(layer, (Op){&pointwise_op, .in = {x}, .activation = activation}, 0);
}

#define POINTWISE(word, help, options, kind) \
    { word, help, options, sizeof(double), build, kind }

const LayerType relu_layer = POINTWISE("relu", "max(x, 0)", NULL, ACTIVATION_RELU);
const LayerType leaky_relu_layer =
    POINTWISE("leaky_relu", "x, or slope * x below 0", slope, ACTIVATION_LEAKY_RELU);
const LayerType elu_layer = POINTWISE("elu", "x, or alpha * (exp(x) - 1) below 0", alpha, ACTIVATION_ELU);
const LayerType silu_layer = POINTWISE("silu", "x * sigmoid(x)", NULL, ACTIVATION_SILU);
const LayerType hardswish_layer = POINTWISE("hardswish", "x * hardsigmoid(x)", NULL, ACTIVATION_HARDSWISH);
const LayerType hardsigmoid_layer =
    POINTWISE("hardsigmoid", "x / 6 + 1/2, within 0 and 1", NULL, ACTIVATION_HARDSIGMOID);
const LayerType sigmoid_layer = POINTWISE("sigmoid", "1 / (1 + exp(-x))", NULL, ACTIVATION_SIGMOID);
const LayerType tanh_layer = POINTWISE("tanh", "the hyperbolic tangent", NULL, ACTIVATION_TANH);
const LayerType scale_layer = POINTWISE("scale", "factor * x", factor, ACTIVATION_SCALE);

typedef struct {
    enum { APPROXIMATE_NONE, APPROXIMATE_TANH } approximate;
} Gelu;

static const Option gelu_options[] = {
    {OPTION(Gelu, approximate, read_choice), "none", "the exact function, or that of GPT-2",
     CHOICES("none", "tanh")},
    {0},
};

static Tensor *build_gelu(Layer *layer, const void *settings, Tensor *x) {
    const Gelu *gelu = settings;
    Activation activation = {gelu->approximate == APPROXIMATE_TANH ? ACTIVATION_GELU_TANH : ACTIVATION_GELU};
    return layer_apply(layer, (Op){&pointwise_op, .in = {x}, .activation = activation}, 0);
}

const LayerType gelu_layer = {
    .word = "gelu",
    .help = "x * the normal distribution function",
    .options = gelu_options,
    .options_size = sizeof(Gelu),
    .build = build_gelu,
};

static Tensor *build_softmax(Layer *layer, const void *settings, Tensor *x) {
    (void)settings;
    return layer_apply(layer, (Op){&softmax_op, .in = {x}}, 0);
}

const LayerType softmax_layer = {
    .word = "softmax",
    .help = "over the channels; a last one is left to cross_entropy",
    .build = build_softmax,
};
