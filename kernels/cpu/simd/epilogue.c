#include "kernels/cpu/simd/epilogue.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/activations.h"

Vec vec_activation(Activation activation, Vec x) {
    return activate(activation, x);
}

Vec vec_activation_slope(Activation activation, Vec gate) {
    return slope_at(activation, gate);
}

// A Transformer spends a twentieth of its time here. A value's arithmetic is one long chain, so several go at
// once.
SPECIALISED void store_smooth(Epilogue epilogue, const float *values, Range range, bool gated,
                              ActivationKind kind) {
    enum { AT_ONCE = 4 };
    const Activation activation = {kind, epilogue.activation.parameter};
    int64_t at = range.begin;
    for (; at + (int64_t)AT_ONCE * LANES <= range.end; at += (int64_t)AT_ONCE * LANES) {
        Vec results[AT_ONCE];
        UNROLLED
        for (int64_t i = 0; i < AT_ONCE; i++) {
            Vec value = load(values + at + i * LANES);
            prefetch_stream(values + at + i * LANES);
            prefetch_stream(epilogue.out + at + i * LANES);
            if (gated)
                prefetch_stream(epilogue.gate + at + i * LANES);
            results[i] = gated ? value * slope_at(activation, load(epilogue.gate + at + i * LANES))
                               : activate(activation, value);
        }
        UNROLLED
        for (int64_t i = 0; i < AT_ONCE; i++)
            store(epilogue.out + at + i * LANES, results[i]);
    }
    for (; at < range.end; at += LANES)
        epilogue_store(epilogue, at, load_some(values + at, first_lanes(range.end - at)),
                       first_lanes(range.end - at));
}

bool epilogue_is_smooth(Epilogue epilogue) {
    const ActivationKind kind = epilogue.activation.kind;
    return (kind == ACTIVATION_GELU || kind == ACTIVATION_GELU_TANH || kind == ACTIVATION_SILU ||
            kind == ACTIVATION_ELU) &&
           !epilogue.addend;
}

SPECIALISED void store_of_kind(Epilogue epilogue, const float *values, Range range, ActivationKind kind) {
    if (epilogue.gate)
        store_smooth(epilogue, values, range, true, kind);
    else
        store_smooth(epilogue, values, range, false, kind);
}

void epilogue_store_smooth(Epilogue epilogue, const float *values, Range range) {
    if (epilogue.activation.kind == ACTIVATION_GELU)
        store_of_kind(epilogue, values, range, ACTIVATION_GELU);
    else if (epilogue.activation.kind == ACTIVATION_GELU_TANH)
        store_of_kind(epilogue, values, range, ACTIVATION_GELU_TANH);
    else if (epilogue.activation.kind == ACTIVATION_ELU)
        store_of_kind(epilogue, values, range, ACTIVATION_ELU);
    else
        store_of_kind(epilogue, values, range, ACTIVATION_SILU);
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
    else if (epilogue_is_smooth(epilogue) && !bias)
        for (int64_t start = rows.begin * width; start < rows.end * width; start += width)
            epilogue_store_smooth(epilogue, epilogue.out,
                                  (Range){start + columns.begin, start + columns.end});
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
