#include "core/train/optimizer.h"

#include <limits.h>

#include "core/ops/average.h"

// Neighbouring parameters that one op updates.
typedef struct {
    Graph *graph;
    const Engine *engine;
    Tensor *factor;
    UpdateAttributes attributes;
    bool half_gradients;
    Range values;
} Run;

static Tensor *half_gradients(Graph *graph, const Engine *engine, Range values) {
    const Tensor *whole = flat_tensor(graph, STORAGE_GRADIENTS, values);
    return whole ? graph_tensor(graph, tensor_in_half(whole, activation_dtype(engine->backend->precision)))
                 : NULL;
}

static bool add_update(const Run *run) {
    static const Storage storages[] = {STORAGE_PARAMETERS, STORAGE_GRADIENTS, STORAGE_FIRST_MOMENT,
                                       STORAGE_SECOND_MOMENT};
    if (run->values.begin == run->values.end)
        return true;
    Op op = {&update_op,
             pool_copy(run->graph->pool, &run->attributes, sizeof run->attributes),
             {[UPDATE_FACTOR] = run->factor},
             .output_dtype = activation_dtype(run->engine->backend->precision),
             .layer = "optimizer"};
    for (int slot = 0; slot < COUNT_OF(storages); slot++) {
        if (!run->engine->bytes[storages[slot]])
            continue;
        op.in[slot] = slot == UPDATE_GRADIENTS && run->half_gradients
                          ? half_gradients(run->graph, run->engine, run->values)
                          : flat_tensor(run->graph, storages[slot], run->values);
        if (!op.in[slot])
            return false;
    }
    return op.attributes && graph_add(run->graph, op);
}

static Range room_of(const Parameter *parameter) {
    const int64_t begin = parameter->tensor->offset / (int64_t)sizeof(float);
    return (Range){begin, begin + parameter->room};
}

// Padding, fixed parameters and a gradient's twin in the other storage are all zeros, so the length of whole
// buffers is that of the gradient.
static Tensor *add_factor(Graph *graph, const Engine *engine, Tensor *scaler) {
    const Model *model = &engine->model;
    const int64_t count = model->values[STORAGE_PARAMETERS];
    if (count > INT_MAX) {
        refuse("clip_norm and fp16 need a model under the limit of 2^31 parameters");
        return NULL;
    }
    Range halves = {0};
    for (const Parameter *own = model->parameters; own < model->parameters + model->parameter_count; own++)
        if (own->tensor->half_gradient)
            halves = (Range){halves.end ? halves.begin : room_of(own).begin, room_of(own).end};
    Op op = {&gradient_factor_op,
             &(GradientFactorAttributes){(float)engine->settings->optimizer.clip_norm},
             {flat_tensor(graph, STORAGE_GRADIENTS, (Range){0, count}), scaler,
              halves.end ? half_gradients(graph, engine, halves) : NULL},
             .layer = "optimizer"};
    const bool ok = op.in[FACTOR_GRADIENTS] && (!halves.end || op.in[FACTOR_HALF_GRADIENTS]);
    return ok ? graph_apply(graph, op, sizeof(GradientFactorAttributes)) : NULL;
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

// What a run would be that started with this parameter.
static Run run_from(Run run, const Parameter *parameter) {
    const OptimizerSettings *optimizer = &run.engine->settings->optimizer;
    const bool decays = optimizer->decay == DECAY_ALL || parameter->tensor->shape.rank > 1;
    run.attributes.weight_decay = decays ? (float)optimizer->weight_decay : 0;
    run.attributes.thawed_late = starts_frozen(run.engine, parameter->tensor);
    run.attributes.lr_scale = (float)parameter->lr_scale;
    run.half_gradients = parameter->tensor->half_gradient;
    run.values = room_of(parameter);
    return run;
}

// Without a factor to wait for, a GPU can start on a bucket as soon as its gradients are there.
static bool run_goes_on(const Run *run, const Run *next) {
    const int64_t larger = max64(run->values.end - run->values.begin, next->values.end - next->values.begin);
    const bool fills_bucket = run->engine->backend->gpu >= 0 && !run->factor && larger >= UPDATE_BUCKET;
    return run->values.end && run->values.end == next->values.begin &&
           next->values.end - run->values.begin <= INT_MAX && !fills_bucket &&
           run->half_gradients == next->half_gradients &&
           run->attributes.weight_decay == next->attributes.weight_decay &&
           run->attributes.lr_scale == next->attributes.lr_scale &&
           run->attributes.thawed_late == next->attributes.thawed_late;
}

bool optimizer_add(Graph *graph, const Engine *engine, PassKind kind, Tensor *scaler) {
    const OptimizerSettings *optimizer = &engine->settings->optimizer;
    const Model *model = &engine->model;
    double square_decay = optimizer_is_adam(optimizer->type) ? optimizer->betas[1] : optimizer->alpha;
    Run run = {graph, engine,
               .attributes = {optimizer->type, .square_rate = (float)(1 - square_decay),
                              (float)optimizer->eps, optimizer->nesterov}};
    if ((optimizer->clip_norm > 0 || scaler) && model->values[STORAGE_PARAMETERS]) {
        run.factor = add_factor(graph, engine, scaler);
        if (!run.factor)
            return false;
    }
    for (const Parameter *parameter = model->parameters;
         parameter < model->parameters + model->parameter_count; parameter++) {
        if (!pass_trains(engine, kind, parameter->tensor))
            continue;
        const Run next = run_from(run, parameter);
        if (run_goes_on(&run, &next))
            run.values.end = next.values.end;
        else if (add_update(&run))
            run = next;
        else
            return false;
    }
    if (!run.values.end)
        return node_refuse(engine->settings->model, "has no weights to train");
    return add_update(&run) &&
           add_average(graph, STORAGE_AVERAGE_PARAMETERS, STORAGE_PARAMETERS,
                       engine->bytes[STORAGE_AVERAGE_PARAMETERS]) &&
           add_average(graph, STORAGE_AVERAGE_STATISTICS, STORAGE_STATISTICS,
                       engine->bytes[STORAGE_AVERAGE_STATISTICS]);
}
