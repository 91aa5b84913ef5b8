#include "core/engine/fold.h"

#include <math.h>

#include "core/ops/batch_norm.h"
#include "core/ops/conv.h"

// A copy on the host; for a tensor that is absent, `count` times `fallback`.
static float *fetch(const Engine *engine, Pool *pool, const Tensor *tensor, int64_t count, float fallback) {
    float *values = POOL_NEW(pool, float, count);
    for (int64_t i = 0; values && !tensor && i < count; i++)
        values[i] = fallback;
    bool ok = values && (!tensor || engine->backend->read(engine->backend, values,
                                                          memory_address(&engine->memory, tensor),
                                                          tensor_bytes(tensor)));
    return ok ? values : NULL;
}

static bool put_back(Engine *engine, const Tensor *tensor, const float *values) {
    return engine_write_weights(engine, memory_address(&engine->memory, tensor), values,
                                tensor_bytes(tensor));
}

static bool fold(Engine *engine, const Op *linear, const Op *norm) {
    Pool pool = {0};
    const Tensor *weight = linear->in[LINEAR_WEIGHT];
    const int64_t filters = weight->shape.dims[0], size = tensor_count(weight) / filters;
    float *weights = fetch(engine, &pool, weight, filters * size, 0),
          *bias = fetch(engine, &pool, linear->in[LINEAR_BIAS], filters, 0),
          *scale = fetch(engine, &pool, norm->in[NORM_WEIGHT], filters, 1),
          *shift = fetch(engine, &pool, norm->in[NORM_BIAS], filters, 0),
          *mean = fetch(engine, &pool, norm->in[NORM_RUNNING_MEAN], filters, 0),
          *variance = fetch(engine, &pool, norm->in[NORM_RUNNING_VARIANCE], filters, 0);
    bool ok = weights && bias && scale && shift && mean && variance;
    for (int64_t f = 0; ok && f < filters; f++) {
        float factor = scale[f] / sqrtf(variance[f] + ((const BatchNormAttributes *)norm->attributes)->eps);
        for (int64_t i = f * size; i < (f + 1) * size; i++)
            weights[i] *= factor;
        shift[f] += (bias[f] - mean[f]) * factor;
    }
    ok = ok && put_back(engine, weight, weights) && put_back(engine, norm->in[NORM_BIAS], shift);
    pool_free(&pool);
    return ok;
}

bool fold_weights(Engine *engine, const NormFolds *folds) {
    for (int i = 0; i < folds->count; i++)
        if (!fold(engine, &folds->items[i].linear, &folds->items[i].norm))
            return false;
    return true;
}

// The norm's bias becomes the layer's, which need not have had one.
static bool absorb(Engine *engine, Op *linear, const Op *norm, NormFolds *folds) {
    const NormFold both = {*linear, *norm};
    linear->in[LINEAR_BIAS] = norm->in[NORM_BIAS];
    linear->out[0] = norm->out[NORM_Y];
    return POOL_APPEND(&engine->pool, folds->items, folds->count, both);
}

static bool can_absorb(const Op *linear, const Op *norm) {
    return norm->type == &batch_norm_op && (linear->type == &conv_op || linear->type == &dense_op) &&
           linear->out[0] == norm->in[NORM_X] && linear->out[0]->readers == 1 &&
           linear->in[LINEAR_WEIGHT]->readers == 1 && norm->in[NORM_BIAS]->readers == 1;
}

bool fold_model(Engine *engine, NormFolds *folds) {
    Graph *graph = &engine->network.model.graph;
    Op *ops = graph->ops;
    int kept = 0;
    *folds = (NormFolds){0};
    graph_count_readers(graph);
    for (int i = 0; i < graph->op_count; i++)
        if (!kept || !can_absorb(&ops[kept - 1], &ops[i]))
            ops[kept++] = ops[i];
        else if (!absorb(engine, &ops[kept - 1], &ops[i], folds))
            return false;
    graph->op_count = kept;
    return true;
}
