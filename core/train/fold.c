#include "core/train/fold.h"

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

static bool put_back(const Engine *engine, const Tensor *tensor, const float *values) {
    return engine->backend->write(engine->backend, memory_address(&engine->memory, tensor), values,
                                  tensor_bytes(tensor));
}

// The norm's bias becomes the layer's, which need not have had one.
static bool fold(const Engine *engine, Op *linear, const Op *norm) {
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
    linear->in[LINEAR_BIAS] = norm->in[NORM_BIAS];
    linear->out[0] = norm->out[NORM_Y];
    pool_free(&pool);
    return ok;
}

bool fold_norms(Engine *engine) {
    Graph *graph = &engine->model.graph;
    int *readers = POOL_NEW(graph->pool, int, graph->tensor_count), kept = 0;
    if (!readers)
        return false;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        for (int i = 0; i < OP_INPUTS; i++)
            if (op->in[i])
                readers[op->in[i]->id]++;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        Op *before = kept ? &graph->ops[kept - 1] : NULL;
        if (op->type != &batch_norm_op || !before ||
            (before->type != &conv_op && before->type != &dense_op) || before->out[0] != op->in[NORM_X] ||
            readers[before->out[0]->id] != 1 || readers[before->in[LINEAR_WEIGHT]->id] != 1)
            graph->ops[kept++] = *op;
        else if (!fold(engine, before, op))
            return false;
    }
    graph->op_count = kept;
    return true;
}
