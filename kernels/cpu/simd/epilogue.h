// An op's epilogue (see core/ops/op.h), applied to values while they are still in registers or in cache.
#pragma once

#include "core/ops/op.h"
#include "kernels/cpu/simd/vec.h"

// Kernels keep this in a local variable: behind a pointer it would be read again after every store.
typedef struct {
    float *out;
    const float *addend, *gate;
    Activation activation;
} Epilogue;

static inline Epilogue epilogue_of(const Op *op, const Operands *data) {
    return (Epilogue){data->out[0], data->in[OP_ADDEND], data->in[OP_GATE], op->activation};
}

Vec vec_activation(Activation activation, Vec x);
Vec vec_activation_slope(Activation activation, Vec gate);

// Finishes the values for out[at] onwards. Only ReLU is inlined, to keep unrolled callers small.
SPECIALISED void epilogue_store(Epilogue epilogue, int64_t at, Vec value, Lanes lanes) {
    if (epilogue.addend)
        value += load_some(epilogue.addend + at, lanes);
    if (epilogue.activation.kind == ACTIVATION_RELU)
        value = epilogue.gate ? if_greater(load_some(epilogue.gate + at, lanes), splat(0), value, splat(0))
                              : larger(splat(0), value);
    else if (__builtin_expect(epilogue.activation.kind != ACTIVATION_NONE, 0))
        value = epilogue.gate
                    ? value * vec_activation_slope(epilogue.activation, load_some(epilogue.gate + at, lanes))
                    : vec_activation(epilogue.activation, value);
    store_some(epilogue.out + at, value, lanes);
}

// Fetches what epilogue_store will touch, for a kernel that has some arithmetic to do first.
SPECIALISED void epilogue_prefetch(Epilogue epilogue, int64_t at) {
    prefetch_to_l1(epilogue.out + at);
    if (epilogue.addend)
        prefetch_to_l1(epilogue.addend + at);
    if (epilogue.gate)
        prefetch_to_l1(epilogue.gate + at);
}

// A faster way through a run of `values`, which lie as `out` does, for an epilogue of only GELU, SiLU or ELU,
// or of the gradient of one.
bool epilogue_is_smooth(Epilogue epilogue);
void epilogue_store_smooth(Epilogue epilogue, const float *values, Range range);

// Finishes a block of a [rows, width] result that has been written to `out`. `bias[width]` may be NULL.
void epilogue_finish(Epilogue epilogue, const float *bias, int64_t width, Range rows, Range columns);

// The same for the whole of it, on several threads.
void epilogue_finish_all(Epilogue epilogue, const float *bias, int64_t width, int64_t rows, int threads);
