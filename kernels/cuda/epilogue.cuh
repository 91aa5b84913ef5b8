// An op's epilogue (see core/ops/op.h), applied to values on their way from registers to memory.
#pragma once

#include <float.h>

#include "kernels/cuda/launch.cuh"

struct Epilogue {
    void *out;
    const void *addend, *gate;
    Activation activation;
};

// Of the call's op number `index`.
inline Epilogue epilogue_of(const CudaCall *call, const Operands *data, int index = 0) {
    return {data[index].out[0], data[index].in[OP_ADDEND], data[index].in[OP_GATE],
            call->op[index].activation};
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

DEVICE float approximate_cdf(float x) {
    return sigmoid(x * (float(GELU_LINEAR) + float(GELU_CUBIC) * x * x));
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
    case ACTIVATION_GELU_TANH:
        return x * approximate_cdf(x);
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
    case ACTIVATION_GELU_TANH: {
        const float share = approximate_cdf(gate);
        return share * (1 + gate * (1 - share) * (float(GELU_LINEAR) + float(3 * GELU_CUBIC) * gate * gate));
    }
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

template <class L> DEVICE Floats<L> epilogue_apply(const Epilogue &epilogue, unsigned at, Floats<L> values) {
    if (epilogue.addend) {
        Floats<L> addend = load<L>(epilogue.addend, at);
        for (unsigned i = 0; i < L::lanes; i++)
            values.lane[i] += addend.lane[i];
    }
    if (epilogue.activation.kind == ACTIVATION_RELU) // as a constant, so that the usual case has no switch
        apply_activation<L>({ACTIVATION_RELU, 0}, epilogue.gate, at, values);
    else if (epilogue.activation.kind != ACTIVATION_NONE)
        apply_activation<L>(epilogue.activation, epilogue.gate, at, values);
    return values;
}

template <class L>
DEVICE void epilogue_store(const Epilogue &epilogue, unsigned at, const Floats<L> &values) {
    store<L>(epilogue.out, at, epilogue_apply<L>(epilogue, at, values));
}

// For a value that the same kernel goes on with. It is stored only if `out` is not null.
template <class L>
DEVICE Floats<L> epilogue_pass(const Epilogue &epilogue, unsigned at, const Floats<L> &values) {
    const Floats<L> results = epilogue_apply<L>(epilogue, at, values);
    if (epilogue.out)
        store<L>(epilogue.out, at, results);
    return as_stored<L>(results);
}

// x plus an optional bias[width]. A thread's values lie in one row.
template <class L>
DEVICE Floats<L> load_biased(const void *x, const float *bias, unsigned at, unsigned column) {
    Floats<L> values = load<L>(x, at);
    if (bias) {
        const Floats<L> offsets = load<Wide<L>>(bias, column);
        for (unsigned i = 0; i < L::lanes; i++)
            values.lane[i] += offsets.lane[i];
    }
    return values;
}
