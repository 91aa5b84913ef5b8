// The exponential of a vector, to about two units in the last place.
#pragma once

#include "kernels/cpu/simd/vec.h"

// e^x = power * (1 + rest). Keeping the two apart lets expm1 stay exact near zero.
typedef struct {
    Vec power, rest;
} Exponential;

SPECIALISED Exponential exponential(Vec x) {
    const float rounder = 0x1.8p23F; // adding it leaves the nearest whole number in the low bits
    x = smaller(splat(88), larger(splat(-87), x));
    Vec shifted = x * (float)M_LOG2E + rounder, twos = shifted - rounder;
    Vec r = x - twos * 0x1.62e4p-1F -
            twos * 0x1.7f7d1cp-20F; // ln 2 in two parts, the first exact when multiplied
    Vec series = 1.0F / 2 + r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720))));
    return (Exponential){(Vec)(((BitsVec)shifted + 127) << 23), r + r * r * series};
}

SPECIALISED Vec vec_exp(Vec x) {
    Exponential e = exponential(x);
    return e.power + e.power * e.rest;
}

SPECIALISED Vec vec_expm1(Vec x) {
    Exponential e = exponential(x);
    return (e.power - 1) + e.power * e.rest;
}

SPECIALISED Vec vec_sigmoid(Vec x) {
    return 1 / (1 + vec_exp(-x));
}

SPECIALISED Vec vec_tanh(Vec x) {
    Vec grown = vec_expm1(2 * x);
    return grown / (grown + 2);
}
