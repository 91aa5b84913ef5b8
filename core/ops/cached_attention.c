#include "core/ops/cached_attention.h"

#include <math.h>

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    out[0] = tensor_like(op->in[CACHED_QKV]);
    out[0].shape.dims[2] /= 3;
    return true;
}

static void reference(const Op *op, const Operands *data) {
    const int *dims = op->in[CACHED_STEPS]->shape.dims;
    const int64_t size = dims[3], width = dims[0] * size, to_values = dims[2] * size;
    for (int64_t index = 0; index < (int64_t)dims[0] * op->in[CACHED_QKV]->shape.dims[1]; index++) {
        const int64_t step = index / dims[0], head = index % dims[0], last = data->step->position + step;
        const double *query = (const double *)data->in[CACHED_QKV] + 3 * step * width + head * size;
        double *keys = (double *)data->in[CACHED_STEPS] + 2 * head * to_values,
               *y = (double *)data->out[0] + index * size, sum = 0;
        for (int64_t i = 0; i < size; i++) {
            keys[last * size + i] = query[width + i];
            keys[to_values + last * size + i] = query[2 * width + i];
        }
        for (const double *key = keys; key <= keys + last * size; key += size) {
            double score = 0;
            for (int64_t i = 0; i < size; i++)
                score += query[i] * key[i] / sqrt((double)size);
            sum += exp(score);
            for (int64_t i = 0; i < size; i++)
                y[i] += exp(score) * key[to_values + i];
        }
        for (int64_t i = 0; i < size; i++)
            y[i] /= sum;
    }
}

static const OpSample samples[] = {
    {&(AttentionAttributes){2, true}, {{DIMS(1, 1, 18)}, {DIMS(2, 2, 9, 3)}}, .evaluating = true},
    {&(AttentionAttributes){3, true}, {{DIMS(1, 37, 360)}, {DIMS(3, 2, 50, 40)}}, .evaluating = true},
};

const OpType cached_attention_op = {
    .name = "cached_attention",
    .infer = infer,
    .reference = reference,
    OP_SAMPLES(samples),
    .rewrites = SLOT(CACHED_STEPS),
};
