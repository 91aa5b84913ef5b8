#include "core/train/optimizer.h"

#include <limits.h>

#include "core/ops/average.h"

typedef struct {
    Graph *graph;
    const int64_t *bytes; // of each storage
    Tensor *factor;
    UpdateAttributes attributes;
    Range values;
} Run;

static bool add_update(const Run *run) {
    static const Storage storages[] = {STORAGE_PARAMETERS, STORAGE_GRADIENTS, STORAGE_FIRST_MOMENT,
                                       STORAGE_SECOND_MOMENT};
    if (run->values.begin == run->values.end)
        return true;
    Op op = {&update_op,
             pool_copy(run->graph->pool, &run->attributes, sizeof run->attributes),
             {[UPDATE_FACTOR] = run->factor},
             .layer = "optimizer"};
    for (int slot = 0; slot < COUNT_OF(storages); slot++) {
        op.in[slot] =
            run->bytes[storages[slot]] ? flat_tensor(run->graph, storages[slot], run->values) : NULL;
        if (run->bytes[storages[slot]] && !op.in[slot])
            return false;
    }
    return op.attributes && graph_add(run->graph, op);
}

// Fixed parameters keep gradients of zero, so the length of the whole buffer is that of the rest.
static Tensor *add_factor(Graph *graph, int64_t count, float clip_norm, Tensor *scaler) {
    if (count > INT_MAX) {
        refuse("clip_norm and fp16 need a model under the limit of 2^31 parameters");
        return NULL;
    }
    Op op = {&gradient_factor_op,
             &(GradientFactorAttributes){clip_norm},
             {flat_tensor(graph, STORAGE_GRADIENTS, (Range){0, count}), scaler},
             .layer = "optimizer"};
    return op.in[FACTOR_GRADIENTS] ? graph_apply(graph, op, sizeof(GradientFactorAttributes)) : NULL;
}

static bool add_average(Graph *graph, Storage kept, Storage values, int64_t bytes) {
    enum { LONGEST = 1 << 30 };
    for (int64_t begin = 0, count = bytes / (int64_t)sizeof(float); begin < count; begin += LONGEST) {
        Range range = {begin, min64(begin + LONGEST, count)};
        Op op = {&average_op, .in = {flat_tensor(graph, kept, range), flat_tensor(graph, values, range)},
                 .layer = "optimizer"};
        if (!op.in[AVERAGE_KEPT] || !op.in[AVERAGE_VALUES] || !graph_add(graph, op))
            return false;
    }
    return true;
}

void optimizer_reserve(const Settings *settings, int64_t bytes[STORAGE_COUNT]) {
    const OptimizerSettings *optimizer = &settings->optimizer;
    bool has_momentum =
        optimizer_is_adam(optimizer->type) || optimizer->momentum > 0 || settings->schedule.momentum.on;
    bytes[STORAGE_AVERAGE_PARAMETERS] = settings->ema > 0 ? bytes[STORAGE_PARAMETERS] : 0;
    bytes[STORAGE_AVERAGE_STATISTICS] = settings->ema > 0 ? bytes[STORAGE_STATISTICS] : 0;
    bytes[STORAGE_GRADIENTS] = bytes[STORAGE_PARAMETERS];
    bytes[STORAGE_FIRST_MOMENT] = has_momentum ? bytes[STORAGE_PARAMETERS] : 0;
    bytes[STORAGE_SECOND_MOMENT] = optimizer->type != OPTIMIZER_SGD ? bytes[STORAGE_PARAMETERS] : 0;
}

bool optimizer_add(Graph *graph, const Engine *engine, PassKind kind, Tensor *scaler) {
    const OptimizerSettings *optimizer = &engine->settings->optimizer;
    const Model *model = &engine->model;
    double square_decay = optimizer_is_adam(optimizer->type) ? optimizer->betas[1] : optimizer->alpha;
    Run run = {graph, engine->bytes,
               .attributes = {optimizer->type, .square_rate = (float)(1 - square_decay),
                              (float)optimizer->eps, optimizer->nesterov}};
    if ((optimizer->clip_norm > 0 || scaler) && model->values[STORAGE_PARAMETERS]) {
        run.factor =
            add_factor(graph, model->values[STORAGE_PARAMETERS], (float)optimizer->clip_norm, scaler);
        if (!run.factor)
            return false;
    }
    for (const Parameter *parameter = model->parameters;
         parameter < model->parameters + model->parameter_count; parameter++) {
        const Tensor *tensor = parameter->tensor;
        if (!pass_trains(engine, kind, tensor))
            continue;
        int64_t begin = tensor->offset / (int64_t)sizeof(float), end = begin + tensor_count(tensor);
        float decay =
            optimizer->decay == DECAY_ALL || tensor->shape.rank > 1 ? (float)optimizer->weight_decay : 0;
        if (begin != run.values.end || end - run.values.begin > INT_MAX ||
            decay != run.attributes.weight_decay || (float)parameter->lr_scale != run.attributes.lr_scale ||
            starts_frozen(engine, tensor) != run.attributes.thawed_late) {
            if (!add_update(&run))
                return false;
            run.attributes.weight_decay = decay;
            run.attributes.thawed_late = starts_frozen(engine, tensor);
            run.attributes.lr_scale = (float)parameter->lr_scale;
            run.values.begin = begin;
        }
        run.values.end = end;
    }
    if (!run.values.end)
        return node_refuse(engine->settings->model, "has no weights to train");
    return add_update(&run) &&
           add_average(graph, STORAGE_AVERAGE_PARAMETERS, STORAGE_PARAMETERS,
                       engine->bytes[STORAGE_AVERAGE_PARAMETERS]) &&
           add_average(graph, STORAGE_AVERAGE_STATISTICS, STORAGE_STATISTICS,
                       engine->bytes[STORAGE_AVERAGE_STATISTICS]);
}
