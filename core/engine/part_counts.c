#include "core/engine/part_counts.h"

#include "core/engine/step_passes.h"
#include "core/ops/conv.h"
#include "core/ops/conv_transpose.h"
#include "core/ops/recurrent.h"

static bool has_op(const Graph *graph, const OpType *type) {
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        if (op->type == type)
            return true;
    return false;
}

// Batch norm and carried states join the samples. A convolution has many tasks for each thread as it is, and
// oneDNN's cannot run twice at once.
static bool can_be_cut(const Engine *engine, const LoaderJob *job, PassKind kind) {
    const Model *model = &engine->network.model;
    return engine->backend->run_parts && kind.updates && !kind.accumulates && !kind.time &&
           ranks_count(engine->ranks) == 1 && !job->augmentation && !job->batching.has_streams &&
           !model->has_batch_norm && !has_op(&model->graph, &conv_op) &&
           !has_op(&model->graph, &conv_transpose_op);
}

// A core loads a byte in about the time of 40 FLOPs, and a step is three times its forward FLOPs. Loading
// counts as heavy once it takes a third of the time that the threads together compute for.
static bool loading_is_heavy(const Engine *engine, const LoaderJob *job) {
    const double loading = 40.0 * (double)schema_bytes(job->schema, job->schema->inputs),
                 computing = 3 * network_forward_flops(&engine->network) / engine->backend->threads;
    return 3 * loading > computing;
}

// The most that are large enough to repay their gradients, and small enough together to leave memory alone.
static int64_t most_parts(const Engine *engine, int samples) {
    enum { FEWEST_RECURRENT_SAMPLES = 6, MOST_COPIED_VALUES = 16 << 20 };
    const Model *model = &engine->network.model;
    const bool is_recurrent = has_op(&model->graph, &lstm_op) || has_op(&model->graph, &gru_op);
    const int64_t weights = max64(1, model->values[STORAGE_PARAMETERS]);
    const double least_flops = 1e6, least_flops_for_a_weight = 100,
                 flops = samples * network_forward_flops(&engine->network);
    return min64(
        min64(samples / (is_recurrent ? FEWEST_RECURRENT_SAMPLES : 1), 1 + MOST_COPIED_VALUES / weights),
        (int64_t)(flops / fmax(least_flops, least_flops_for_a_weight * (double)weights)));
}

// Each thread gets one, and the largest sets the pace. Op by op, a model this small gains little from many
// threads, and one that is outweighed by its loading gains nothing.
int count_parts(const Engine *engine, const LoaderJob *job, PassKind kind) {
    enum { MOST_GAIN_OP_BY_OP = 12 };
    const int threads = engine->backend->threads;
    if (threads == 1 || !can_be_cut(engine, job, kind))
        return 1;
    const int64_t parts = clamp64(most_parts(engine, kind.samples), 1, threads);
    const double gain = kind.samples / (double)divide_up(kind.samples, parts);
    const bool beats_op_by_op = gain >= fmin(0.9 * threads, 0.5 * threads + 2) || gain >= MOST_GAIN_OP_BY_OP;
    return beats_op_by_op || loading_is_heavy(engine, job) ? (int)parts : 1;
}

// A pass that is too small for parts is also too small for threads to load it together.
LoadingMode choose_loading(const Engine *engine, const LoaderJob *job) {
    if (!loading_is_heavy(engine, job))
        return LOADING_LIGHT;
    PassKind first = step_pass_kind(job, step_passes(job, engine->shards, 0), 0);
    first.time = schema_longest(job->schema);
    return count_parts(engine, job, first) > 1 ? LOADING_ON_DEMAND : LOADING_OWN_CORE;
}
