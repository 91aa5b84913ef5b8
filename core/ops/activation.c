#include "core/ops/activation.h"

#include <float.h>
#include <math.h>

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double hardsigmoid(double x) {
    return fmin(fmax(x / 6 + 0.5, 0), 1);
}

static double normal_cdf(double x) {
    return 0.5 * erfc(-x * M_SQRT1_2);
}

static double approximate_cdf(double x) {
    return sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x));
}

double activation_value(Activation activation, double x) {
    switch (activation.kind) {
    case ACTIVATION_NONE:
        break;
    case ACTIVATION_RELU:
        return fmax(x, 0);
    case ACTIVATION_LEAKY_RELU:
        return x > 0 ? x : activation.parameter * x;
    case ACTIVATION_ELU:
        return x > 0 ? x : activation.parameter * expm1(x);
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_TANH:
        return tanh(x);
    case ACTIVATION_HARDSIGMOID:
        return hardsigmoid(x);
    case ACTIVATION_SCALE:
        return activation.parameter * x;
    case ACTIVATION_GELU:
        return x * normal_cdf(x);
    case ACTIVATION_GELU_TANH:
        return x * approximate_cdf(x);
    case ACTIVATION_SILU:
        return x * sigmoid(x);
    case ACTIVATION_HARDSWISH:
        return x * hardsigmoid(x);
    case ACTIVATION_LOG:
        return log(x + FLT_MIN);
    }
    return x;
}

double activation_slope(Activation activation, double gate) {
    switch (activation.kind) {
    case ACTIVATION_NONE:
        break;
    case ACTIVATION_RELU:
        return gate > 0;
    case ACTIVATION_LEAKY_RELU:
        return gate > 0 ? 1 : activation.parameter;
    case ACTIVATION_ELU:
        return gate > 0 ? 1 : gate + activation.parameter;
    case ACTIVATION_SIGMOID:
        return gate * (1 - gate);
    case ACTIVATION_TANH:
        return 1 - gate * gate;
    case ACTIVATION_HARDSIGMOID:
        return gate > 0 && gate < 1 ? 1.0 / 6 : 0;
    case ACTIVATION_SCALE:
        return activation.parameter;
    case ACTIVATION_GELU:
        return normal_cdf(gate) + gate * exp(-gate * gate / 2) / sqrt(2 * M_PI);
    case ACTIVATION_GELU_TANH: {
        double share = approximate_cdf(gate);
        return share * (1 + gate * (1 - share) * (GELU_LINEAR + 3 * GELU_CUBIC * gate * gate));
    }
    case ACTIVATION_SILU:
        return sigmoid(gate) * (1 + gate * (1 - sigmoid(gate)));
    case ACTIVATION_HARDSWISH:
        return gate <= -3 ? 0 : gate < 3 ? gate / 3 + 0.5 : 1;
    case ACTIVATION_LOG:
        return exp(-gate);
    }
    return 1;
}

static const char *with_number(Onnx *onnx, const char *type, const char *x, double number) {
    return ONNX_NODE(onnx, type, {x, onnx_number(onnx, number)});
}

const char *activation_to_onnx(Activation activation, Onnx *onnx, const char *x) {
    switch (activation.kind) {
    case ACTIVATION_NONE:
        break;
    case ACTIVATION_RELU:
        return ONNX_NODE(onnx, "Relu", {x});
    case ACTIVATION_LEAKY_RELU:
        return ONNX_NODE(onnx, "LeakyRelu", {x}, {ONNX_FLOAT("alpha", activation.parameter)});
    case ACTIVATION_ELU:
        return ONNX_NODE(onnx, "Elu", {x}, {ONNX_FLOAT("alpha", activation.parameter)});
    case ACTIVATION_SIGMOID:
        return ONNX_NODE(onnx, "Sigmoid", {x});
    case ACTIVATION_TANH:
        return ONNX_NODE(onnx, "Tanh", {x});
    case ACTIVATION_HARDSIGMOID:
        return ONNX_NODE(onnx, "HardSigmoid", {x}, {ONNX_FLOAT("alpha", 1.0F / 6), ONNX_FLOAT("beta", 0.5F)});
    case ACTIVATION_SCALE:
        return with_number(onnx, "Mul", x, activation.parameter);
    case ACTIVATION_GELU: { // in the order that runtimes recognise and fuse
        const char *error_function = ONNX_NODE(onnx, "Erf", {with_number(onnx, "Div", x, M_SQRT2)});
        const char *doubled = ONNX_NODE(onnx, "Mul", {x, with_number(onnx, "Add", error_function, 1)});
        return with_number(onnx, "Mul", doubled, 0.5);
    }
    case ACTIVATION_GELU_TANH: { // likewise
        const char *cube = with_number(onnx, "Pow", x, 3);
        const char *sum =
            ONNX_NODE(onnx, "Add", {x, with_number(onnx, "Mul", cube, GELU_CUBIC / GELU_LINEAR)});
        const char *squashed = ONNX_NODE(onnx, "Tanh", {with_number(onnx, "Mul", sum, GELU_LINEAR / 2)});
        const char *half = with_number(onnx, "Mul", x, 0.5);
        return ONNX_NODE(onnx, "Mul", {half, with_number(onnx, "Add", squashed, 1)});
    }
    case ACTIVATION_SILU:
        return ONNX_NODE(onnx, "Mul", {x, ONNX_NODE(onnx, "Sigmoid", {x})});
    case ACTIVATION_HARDSWISH:
        return ONNX_NODE(onnx, "HardSwish", {x});
    case ACTIVATION_LOG:
        return ONNX_NODE(onnx, "Log", {with_number(onnx, "Add", x, FLT_MIN)});
    }
    return x;
}
