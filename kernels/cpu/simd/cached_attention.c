// A task is one head. Its keys and values each lie in one stretch, which is read once for each query.
#include "core/ops/cached_attention.h"

#include <string.h>

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/softmax.h"

static int64_t scratch_of(const Op *op) {
    return round_up(op->in[CACHED_STEPS]->shape.dims[2], LINE_FLOATS);
}

static bool prepare(CpuCall *call) {
    workspace_reserve(call, call->threads * scratch_of(call->op));
    return true;
}

static void score_keys(const float *query, const float *keys, int64_t count, int64_t size, float *scores) {
    const float scale = 1 / sqrtf((float)size);
    for (int64_t key = 0; key < count; key++) {
        Vec sum = splat(0);
        for (int64_t i = 0; i < size; i += LANES)
            sum += load_some(query + i, first_lanes(size - i)) *
                   load_some(keys + key * size + i, first_lanes(size - i));
        scores[key] = sum_lanes(sum) * scale;
    }
}

// Four vectors of features at a time keep the adders busy.
static void mix_values(const float *weights, float share, const float *values, int64_t count, int64_t size,
                       float *y) {
    enum { VECTORS = 4 };
    for (int64_t first = 0; first < size; first += (int64_t)VECTORS * LANES) {
        Vec sums[VECTORS] = {0};
        for (int64_t key = 0; key < count; key++)
            for (int64_t k = 0, i = first; k < VECTORS && i < size; k++, i += LANES)
                sums[k] += weights[key] * load_some(values + key * size + i, first_lanes(size - i));
        for (int64_t k = 0, i = first; k < VECTORS && i < size; k++, i += LANES)
            store_some(y + i, sums[k] * share, first_lanes(size - i));
    }
}

static void attend(const void *context, int64_t head, int thread) {
    const Op *op = ((const Work *)context)->call->op;
    const Operands *data = ((const Work *)context)->data;
    const int *dims = op->in[CACHED_STEPS]->shape.dims;
    const int64_t size = dims[3], width = dims[0] * size;
    float *keys = (float *)data->in[CACHED_STEPS] + 2 * head * dims[2] * size,
          *values = keys + dims[2] * size, *scores = (float *)data->workspace + thread * scratch_of(op);
    for (int64_t step = 0, last = data->step->position; step < op->in[CACHED_QKV]->shape.dims[1];
         step++, last++) {
        const float *query = (const float *)data->in[CACHED_QKV] + 3 * step * width + head * size;
        memcpy(keys + last * size, query + width, (size_t)size * sizeof *query);
        memcpy(values + last * size, query + 2 * width, (size_t)size * sizeof *query);
        score_keys(query, keys, last + 1, size, scores);
        const float sum = row_exp_sum(scores, last + 1, row_max(scores, last + 1), scores);
        mix_values(scores, 1 / sum, values, last + 1, size,
                   (float *)data->out[0] + step * width + head * size);
    }
}

static bool run(const CpuCall *call, const Operands *data) {
    const int64_t values = tensor_count(call->op->in[CACHED_QKV]) * (data->step->position + 1);
    parallel_for(threads_for_values(call->threads, values), call->op->in[CACHED_STEPS]->shape.dims[0], attend,
                 &(Work){call, data});
    return true;
}

const CpuKernel cached_attention_kernel = {&cached_attention_op, run, prepare};
