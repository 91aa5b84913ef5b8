// Functions of one value, which any op's epilogue can apply.
#pragma once

#include "core/ops/onnx.h"

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_LEAKY_RELU,
    ACTIVATION_ELU,
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
    ACTIVATION_HARDSIGMOID,
    ACTIVATION_SCALE,
    ACTIVATION_GELU,
    ACTIVATION_SILU,
    ACTIVATION_HARDSWISH,
    ACTIVATION_LOG, // of probabilities, so it stops at the smallest float rather than at infinity
    ACTIVATION_GELU_TANH,
} ActivationKind;

typedef struct {
    ActivationKind kind;
    float parameter; // leaky_relu's slope, elu's alpha, scale's factor
} Activation;

// GELU's approximation, x * (1 + tanh(u)) / 2, is x * sigmoid(2u), which does not cancel below zero. These
// are the coefficients of x and of its cube in 2u.
#define GELU_LINEAR (2 * M_2_SQRTPI * M_SQRT1_2)
#define GELU_CUBIC (0.044715 * GELU_LINEAR)

// The gate is the tensor that the derivative is read from. It is the activation's output wherever that
// is enough, because the next layer keeps the output anyway, and its input otherwise.
static inline bool activation_gate_is_input(ActivationKind kind) {
    return kind == ACTIVATION_GELU || kind == ACTIVATION_GELU_TANH || kind == ACTIVATION_SILU ||
           kind == ACTIVATION_HARDSWISH;
}

double activation_value(Activation activation, double x);
double activation_slope(Activation activation, double gate);

const char *activation_to_onnx(Activation activation, Onnx *onnx, const char *x);
