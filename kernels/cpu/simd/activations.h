// The activations and their slopes, for loops that know which one they apply. Others call those of
// epilogue.h.
#pragma once

#include <float.h>

#include "core/ops/activation.h"
#include "kernels/cpu/simd/exp.h"

SPECIALISED Vec hardsigmoid(Vec x) {
    return smaller(splat(1), larger(splat(0), x * (1.0F / 6) + 0.5F));
}

// The normal distribution function, given `bell` = exp(-x^2 / 2). The coefficients are those of formula
// 26.2.17 in Abramowitz and Stegun's Handbook of Mathematical Functions, whose error is below 1e-7.
SPECIALISED Vec normal_cdf(Vec x, Vec bell) {
    Vec t = 1 / (1 + 0.2316419F * larger(-x, x));
    Vec series =
        0.319381530F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F)));
    Vec tail = bell * (float)(M_2_SQRTPI * M_SQRT1_2 / 2) * t * series;
    return if_greater(x, splat(0), 1 - tail, tail);
}

SPECIALISED Vec gelu(Vec x) {
    return x * normal_cdf(x, vec_exp(-0.5F * x * x));
}

SPECIALISED Vec gelu_slope(Vec x) {
    Vec bell = vec_exp(-0.5F * x * x);
    return normal_cdf(x, bell) + x * bell * (float)(M_2_SQRTPI * M_SQRT1_2 / 2);
}

SPECIALISED Vec approximate_cdf(Vec x) {
    return vec_sigmoid(x * ((float)GELU_LINEAR + (float)GELU_CUBIC * x * x));
}

SPECIALISED Vec gelu_tanh(Vec x) {
    return x * approximate_cdf(x);
}

SPECIALISED Vec gelu_tanh_slope(Vec x) {
    Vec share = approximate_cdf(x);
    return share * (1 + x * (1 - share) * ((float)GELU_LINEAR + (float)(3 * GELU_CUBIC) * x * x));
}

SPECIALISED Vec activate(Activation activation, Vec x) {
    switch (activation.kind) {
    case ACTIVATION_NONE:
        break;
    case ACTIVATION_RELU:
        return larger(splat(0), x);
    case ACTIVATION_LEAKY_RELU:
        return if_greater(x, splat(0), x, activation.parameter * x);
    case ACTIVATION_ELU:
        return if_greater(x, splat(0), x, activation.parameter * vec_expm1(x));
    case ACTIVATION_SIGMOID:
        return vec_sigmoid(x);
    case ACTIVATION_TANH:
        return vec_tanh(x);
    case ACTIVATION_HARDSIGMOID:
        return hardsigmoid(x);
    case ACTIVATION_SCALE:
        return activation.parameter * x;
    case ACTIVATION_GELU:
        return gelu(x);
    case ACTIVATION_GELU_TANH:
        return gelu_tanh(x);
    case ACTIVATION_SILU:
        return x * vec_sigmoid(x);
    case ACTIVATION_HARDSWISH:
        return x * hardsigmoid(x);
    case ACTIVATION_LOG:
        for (int lane = 0; lane < LANES; lane++)
            x[lane] = logf(x[lane] + FLT_MIN);
        break;
    }
    return x;
}

SPECIALISED Vec slope_at(Activation activation, Vec gate) {
    const Vec zero = splat(0), one = splat(1);
    switch (activation.kind) {
    case ACTIVATION_NONE:
        break;
    case ACTIVATION_RELU:
        return if_greater(gate, zero, one, zero);
    case ACTIVATION_LEAKY_RELU:
        return if_greater(gate, zero, one, splat(activation.parameter));
    case ACTIVATION_ELU:
        return if_greater(gate, zero, one, gate + activation.parameter);
    case ACTIVATION_SIGMOID:
        return gate * (1 - gate);
    case ACTIVATION_TANH:
        return 1 - gate * gate;
    case ACTIVATION_HARDSIGMOID:
        return if_greater(smaller(gate, 1 - gate), zero, splat(1.0F / 6), zero);
    case ACTIVATION_SCALE:
        return splat(activation.parameter);
    case ACTIVATION_GELU:
        return gelu_slope(gate);
    case ACTIVATION_GELU_TANH:
        return gelu_tanh_slope(gate);
    case ACTIVATION_SILU: {
        Vec share = vec_sigmoid(gate);
        return share * (1 + gate * (1 - share));
    }
    case ACTIVATION_HARDSWISH:
        return if_greater(gate, splat(-3), if_greater(splat(3), gate, gate * (1.0F / 3) + 0.5F, one), zero);
    case ACTIVATION_LOG:
        return vec_exp(-gate);
    }
    return one;
}
