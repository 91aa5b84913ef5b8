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
    case ACTIVATION_SILU:
        return sigmoid(gate) * (1 + gate * (1 - sigmoid(gate)));
    case ACTIVATION_HARDSWISH:
        return gate <= -3 ? 0 : gate < 3 ? gate / 3 + 0.5 : 1;
    case ACTIVATION_LOG:
        return exp(-gate);
    }
    return 1;
}
