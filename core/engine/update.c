#include "core/engine/update.h"

#include <limits.h>

#include "core/engine/clipping.h"
#include "core/engine/muon_update.h"
#include "core/ops/average.h"

static Tensor *flat_tensor(Graph *graph, Storage storage, Range values) {
    return graph_flat(graph, storage, DTYPE_F32, values);
}

// Neighbouring parameters that one op updates.
typedef struct {
    Graph *graph;
    const UpdateSetting *setting;
    Tensor *factor;
    UpdateAttributes attributes;
    bool half_gradients;
    Range values;
} UpdateRun;

static bool add_update(const UpdateRun *run) {
    static const Storage storages[] = {STORAGE_PARAMETERS, STORAGE_GRADIENTS, STORAGE_FIRST_MOMENT,
                                       STORAGE_SECOND_MOMENT};
    if (run->values.begin == run->values.end)
        return true;
    Op op = {&update_op,
             pool_copy(run->graph->pool, &run->attributes, sizeof run->attributes),
             {[UPDATE_FACTOR] = run->factor},
             .output_dtype = activation_dtype(run->setting->backend),
             .layer = "optimizer"};
    for (int slot = 0; slot < COUNT_OF(storages); slot++) {
        if (!run->setting->bytes[storages[slot]])
            continue;
        const Range own = own_share(run->setting->shards, storages[slot], run->values);
        op.in[slot] = slot == UPDATE_GRADIENTS
                          ? update_gradients(run->graph, run->setting, own, run->half_gradients)
                          : flat_tensor(run->graph, storages[slot], own);
        if (!op.in[slot])
            return false;
    }
    return op.attributes && graph_add(run->graph, op);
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

void update_reserve(const Schedule *schedule, Shards shards, int64_t bytes[STORAGE_COUNT]) {
    const OptimizerSettings *optimizer = optimizer_elementwise(schedule->optimizer);
    bool has_momentum = schedule->optimizer->type == OPTIMIZER_MUON || optimizer_is_adam(optimizer->type) ||
                        optimizer->momentum > 0 || schedule->settings->momentum.on;
    bytes[STORAGE_AVERAGE_PARAMETERS] = schedule->ema > 0 ? bytes[STORAGE_PARAMETERS] : 0;
    bytes[STORAGE_AVERAGE_STATISTICS] = schedule->ema > 0 ? bytes[STORAGE_STATISTICS] : 0;
    bytes[STORAGE_GRADIENTS] = bytes[STORAGE_PARAMETERS];
    const int64_t moment = bytes[STORAGE_PARAMETERS] / (shards.mode == SHARD_OPTIMIZER ? shards.count : 1);
    bytes[STORAGE_FIRST_MOMENT] = has_momentum ? moment : 0;
    bytes[STORAGE_SECOND_MOMENT] = optimizer->type != OPTIMIZER_SGD ? moment : 0;
}

// What a run would be that started with this parameter.
static UpdateRun run_from(UpdateRun run, const Parameter *parameter) {
    const OptimizerSettings *whole = run.setting->optimizer, *optimizer = optimizer_elementwise(whole);
    const bool decays = optimizer->decay == DECAY_ALL || parameter->tensor->shape.rank > 1;
    run.attributes.weight_decay = decays ? (float)optimizer->weight_decay : 0;
    run.attributes.thawed_late = starts_frozen(run.setting->network, parameter->tensor);
    run.attributes.lr_scale = (float)(parameter->lr_scale * (whole->rest ? optimizer->lr / whole->lr : 1));
    run.half_gradients = parameter->tensor->half_gradient;
    run.values = parameter_room(parameter);
    // One op can take the largest only without its padding.
    if (parameter->room > INT32_MAX && !run.setting->shards.mode)
        run.values.end = run.values.begin + tensor_count(parameter->tensor);
    return run;
}

// Without a factor to wait for, a GPU can start on a bucket as soon as its gradients are there. In a whole
// storage, one rank's shares do not touch.
static bool run_goes_on(const UpdateRun *run, const UpdateRun *next) {
    const int64_t larger = max64(run->values.end - run->values.begin, next->values.end - next->values.begin);
    const bool fills_bucket = run->setting->backend->gpu >= 0 && !run->factor && larger >= UPDATE_BUCKET;
    return run->setting->shards.mode != SHARD_OPTIMIZER && run->values.end &&
           run->values.end == next->values.begin && next->values.end - run->values.begin <= INT_MAX &&
           !fills_bucket && run->half_gradients == next->half_gradients &&
           run->attributes.weight_decay == next->attributes.weight_decay &&
           run->attributes.lr_scale == next->attributes.lr_scale &&
           run->attributes.thawed_late == next->attributes.thawed_late;
}

bool update_add(Graph *graph, const UpdateSetting *setting, Tensor *scaler) {
    const OptimizerSettings *optimizer = optimizer_elementwise(setting->optimizer);
    const Model *model = &setting->network->model;
    double square_decay = optimizer_is_adam(optimizer->type) ? optimizer->betas[1] : optimizer->alpha;
    UpdateRun run = {.graph = graph,
                     .setting = setting,
                     .attributes = {.kind = optimizer->type,
                                    .square_rate = (float)(1 - square_decay),
                                    .eps = (float)optimizer->eps,
                                    .nesterov = optimizer->nesterov}};
    if ((setting->optimizer->clip_norm > 0 || scaler) && model->values[STORAGE_PARAMETERS]) {
        run.factor = add_gradient_factor(graph, setting, scaler);
        if (!run.factor)
            return false;
    }
    const bool *for_muon = setting->optimizer->rest ? find_hidden_matrices(graph->pool, model) : NULL;
    if (setting->optimizer->rest && !for_muon)
        return false;
    bool trains = false;
    for (const Parameter *parameter = model->parameters;
         parameter < model->parameters + model->parameter_count; parameter++) {
        if (!update_trains(setting, parameter))
            continue;
        trains = true;
        if (for_muon && for_muon[parameter - model->parameters]) {
            if (!add_muon_update(graph, setting, parameter, run.factor))
                return false;
            continue;
        }
        const UpdateRun next = run_from(run, parameter);
        if (run_goes_on(&run, &next))
            run.values.end = next.values.end;
        else if (add_update(&run))
            run = next;
        else
            return false;
    }
    if (!trains)
        return node_refuse(setting->network->blueprint.config.model, "has no weights to train");
    return add_update(&run) &&
           add_average(graph, STORAGE_AVERAGE_PARAMETERS, STORAGE_PARAMETERS,
                       setting->bytes[STORAGE_AVERAGE_PARAMETERS]) &&
           add_average(graph, STORAGE_AVERAGE_STATISTICS, STORAGE_STATISTICS,
                       setting->bytes[STORAGE_AVERAGE_STATISTICS]);
}
