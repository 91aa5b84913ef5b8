#include "kernels/cpu/simd/epilogue.h"

#include <float.h>

#include "kernels/cpu/kernel.h"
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

Vec vec_activation(Activation activation, Vec x) {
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

Vec vec_activation_slope(Activation activation, Vec gate) {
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

// A Transformer spends a twentieth of its time here. A value's arithmetic is one long chain, so several go at
// once.
SPECIALISED void store_gelu(Epilogue epilogue, const float *values, Range range, bool gated, bool exact) {
    enum { AT_ONCE = 4 };
    int64_t at = range.begin;
    for (; at + (int64_t)AT_ONCE * LANES <= range.end; at += (int64_t)AT_ONCE * LANES) {
        Vec results[AT_ONCE];
        UNROLLED
        for (int64_t i = 0; i < AT_ONCE; i++) {
            Vec value = load(values + at + i * LANES);
            prefetch_stream(values + at + i * LANES);
            prefetch_stream(epilogue.out + at + i * LANES);
            Vec x = gated ? load(epilogue.gate + at + i * LANES) : value;
            results[i] = gated   ? value * (exact ? gelu_slope(x) : gelu_tanh_slope(x))
                         : exact ? gelu(x)
                                 : gelu_tanh(x);
        }
        UNROLLED
        for (int64_t i = 0; i < AT_ONCE; i++)
            store(epilogue.out + at + i * LANES, results[i]);
    }
    for (; at < range.end; at += LANES)
        epilogue_store(epilogue, at, load_some(values + at, first_lanes(range.end - at)),
                       first_lanes(range.end - at));
}

bool epilogue_is_gelu(Epilogue epilogue) {
    const ActivationKind kind = epilogue.activation.kind;
    return (kind == ACTIVATION_GELU || kind == ACTIVATION_GELU_TANH) && !epilogue.addend;
}

void epilogue_store_gelu(Epilogue epilogue, const float *values, Range range) {
    const bool exact = epilogue.activation.kind == ACTIVATION_GELU;
    if (epilogue.gate && exact)
        store_gelu(epilogue, values, range, true, true);
    else if (epilogue.gate)
        store_gelu(epilogue, values, range, true, false);
    else if (exact)
        store_gelu(epilogue, values, range, false, true);
    else
        store_gelu(epilogue, values, range, false, false);
}

static bool does_nothing(Epilogue epilogue, const float *bias) {
    return !bias && !epilogue.addend && epilogue.activation.kind == ACTIVATION_NONE;
}

SPECIALISED void finish_vector(Epilogue epilogue, const float *bias, int64_t start, int64_t column,
                               Lanes lanes) {
    Vec value = load_some(epilogue.out + start + column, lanes);
    epilogue_store(epilogue, start + column, bias ? value + load_some(bias + column, lanes) : value, lanes);
}

SPECIALISED void finish_rows(Epilogue epilogue, const float *bias, int64_t width, Range rows, Range columns) {
    for (int64_t start = rows.begin * width; start < rows.end * width; start += width) {
        int64_t column = columns.begin;
        for (; column + LANES <= columns.end; column += LANES)
            finish_vector(epilogue, bias, start, column, first_lanes(LANES));
        if (column < columns.end)
            finish_vector(epilogue, bias, start, column, first_lanes(columns.end - column));
    }
}

// A small dense layer spends as long here as in its product, so ReLU and its gradient get loops of their own.
void epilogue_finish(Epilogue epilogue, const float *bias, int64_t width, Range rows, Range columns) {
    if (does_nothing(epilogue, bias))
        return;
    if (!bias && columns.end - columns.begin == width) { // one long row fills every vector
        columns = (Range){rows.begin * width, rows.end * width};
        rows = (Range){0, 1};
    }
    bool only_relu = epilogue.activation.kind == ACTIVATION_RELU && !epilogue.addend;
    if (only_relu && bias && !epilogue.gate)
        finish_rows((Epilogue){epilogue.out, .activation = {ACTIVATION_RELU}}, bias, width, rows, columns);
    else if (only_relu && !bias && epilogue.gate)
        finish_rows((Epilogue){epilogue.out, NULL, epilogue.gate, {ACTIVATION_RELU}}, NULL, width, rows,
                    columns);
    else if (epilogue.activation.kind == ACTIVATION_NONE && !epilogue.addend)
        finish_rows((Epilogue){epilogue.out}, bias, width, rows, columns);
    else if (epilogue_is_gelu(epilogue) && !bias)
        for (int64_t start = rows.begin * width; start < rows.end * width; start += width)
            epilogue_store_gelu(epilogue, epilogue.out, (Range){start + columns.begin, start + columns.end});
    else
        finish_rows(epilogue, bias, width, rows, columns);
}

typedef struct {
    Epilogue epilogue;
    const float *bias;
    int64_t width;
    Chunks rows;
} Finish;

static void finish_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Finish *all = context;
    epilogue_finish(all->epilogue, all->bias, all->width, chunk_range(all->rows, index),
                    (Range){0, all->width});
}

void epilogue_finish_all(Epilogue epilogue, const float *bias, int64_t width, int64_t rows, int threads) {
    Finish all = {epilogue, bias, width, chunks_of(rows, width)};
    if (!does_nothing(epilogue, bias))
        parallel_for(threads_for_values(threads, rows * width), all.rows.tasks, finish_chunk, &all);
}
