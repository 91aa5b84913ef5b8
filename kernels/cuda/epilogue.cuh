// An op's epilogue (see core/ops/op.h), applied to values on their way from registers to memory.
#pragma once

#include <float.h>

#include "kernels/cuda/launch.cuh"

struct Epilogue {
    void *out;
    const void *addend, *gate;
    Activation activation;
};

inline Epilogue epilogue_of(const CudaCall *call, const Operands *data) {
    return {data->out[0], data->in[OP_ADDEND], data->in[OP_GATE], call->op->activation};
}

DEVICE float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

// Comparisons rather than fminf and fmaxf, which would hide a NaN.
DEVICE float hardsigmoid(float x) {
    return x <= -3 ? 0 : x >= 3 ? 1 : x * (1.0F / 6) + 0.5F;
}

DEVICE float normal_cdf(float x) {
    return 0.5F + 0.5F * erff(x * float(M_SQRT1_2));
}

DEVICE float activate(Activation activation, float x) {
    switch (activation.kind) {
    case ACTIVATION_NONE:
        break;
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_LEAKY_RELU:
        return x > 0 ? x : activation.parameter * x;
    case ACTIVATION_ELU:
        return x > 0 ? x : activation.parameter * expm1f(x);
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_TANH:
        return tanhf(x);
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
        return logf(x + FLT_MIN);
    }
    return x;
}

DEVICE float slope_at(Activation activation, float gate) {
    switch (activation.kind) {
    case ACTIVATION_NONE:
        break;
    case ACTIVATION_RELU:
        return gate > 0 ? 1 : 0;
    case ACTIVATION_LEAKY_RELU:
        return gate > 0 ? 1 : activation.parameter;
    case ACTIVATION_ELU:
        return gate > 0 ? 1 : gate + activation.parameter;
    case ACTIVATION_SIGMOID:
        return gate * (1 - gate);
    case ACTIVATION_TANH:
        return 1 - gate * gate;
    case ACTIVATION_HARDSIGMOID:
        return gate > 0 && gate < 1 ? 1.0F / 6 : 0;
    case ACTIVATION_SCALE:
        return activation.parameter;
    case ACTIVATION_GELU:
        return normal_cdf(gate) + gate * expf(-0.5F * gate * gate) * float(M_2_SQRTPI * M_SQRT1_2 / 2);
    case ACTIVATION_SILU:
        return sigmoid(gate) * (1 + gate * (1 - sigmoid(gate)));
    case ACTIVATION_HARDSWISH:
        return gate <= -3 ? 0 : gate < 3 ? gate * (1.0F / 3) + 0.5F : 1;
    case ACTIVATION_LOG:
        return expf(-gate);
    }
    return 1;
}

template <class L>
DEVICE void apply_activation(Activation activation, const void *gates, unsigned at, Floats<L> &values) {
    Floats<L> gate = gates ? load<L>(gates, at) : values;
    UNROLLED
    for (unsigned i = 0; i < L::lanes; i++)
        values.lane[i] = gates ? values.lane[i] * slope_at(activation, gate.lane[i])
                               : activate(activation, values.lane[i]);
}

template <class L> DEVICE void epilogue_store(const Epilogue &epilogue, unsigned at, Floats<L> values) {
    if (epilogue.addend) {
        Floats<L> addend = load<L>(epilogue.addend, at);
        for (unsigned i = 0; i < L::lanes; i++)
            values.lane[i] += addend.lane[i];
    }
    if (epilogue.activation.kind == ACTIVATION_RELU) // as a constant, so that the usual case has no switch
        apply_activation<L>({ACTIVATION_RELU, 0}, epilogue.gate, at, values);
    else if (epilogue.activation.kind != ACTIVATION_NONE)
        apply_activation<L>(epilogue.activation, epilogue.gate, at, values);
    store<L>(epilogue.out, at, values);
}
