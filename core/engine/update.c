#include "core/engine/update.h"

#include <limits.h>
#include <string.h>

#include "core/engine/hidden_matrices.h"
#include "core/ops/average.h"
#include "core/ops/copy.h"
#include "core/ops/muon.h"

static Tensor *flat_tensor(Graph *graph, Storage storage, Range values) {
    return graph_flat(graph, storage, DTYPE_F32, values);
}

// Large enough to use a network well, and many enough that little is left when the backward pass ends.
enum { SMALLEST_BUCKET = 1 << 18, LARGEST_BUCKET = 1 << 26, USUAL_BUCKETS = 16 }; // in values

// The next bucket ends with the last trained parameter before `end`. Its bounds follow from the model alone,
// so they are the same on every rank.
static Range bucket_before(const UpdateSetting *setting, int64_t end) {
    const Model *model = &setting->network->model;
    const int64_t size =
        clamp64(model->values[STORAGE_PARAMETERS] / USUAL_BUCKETS, SMALLEST_BUCKET, LARGEST_BUCKET);
    Range bucket = {0};
    for (int i = model->parameter_count - 1; i >= 0 && bucket.end - bucket.begin < size; i--) {
        const Tensor *tensor = model->parameters[i].tensor;
        int64_t begin = tensor->offset / (int64_t)sizeof(float);
        if (!network_trains(setting->network, setting->frozen, tensor) || begin >= end)
            continue;
        if (bucket.end && bucket.end - begin > INT32_MAX)
            break;
        bucket = (Range){begin, bucket.end ? bucket.end : begin + tensor_count(tensor)};
    }
    return bucket;
}

// How many ops must have run before nothing more is written to the bucket.
static int ops_before(const Graph *graph, Range bucket) {
    for (int index = graph->op_count - 1; index >= 0; index--)
        for (int i = 0; i < OP_OUTPUTS; i++) {
            const Tensor *tensor = graph->ops[index].out[i];
            int64_t begin = tensor ? tensor->offset / (int64_t)sizeof(float) : 0;
            if (tensor && tensor->storage == STORAGE_GRADIENTS && begin >= bucket.begin && begin < bucket.end)
                return index + 1;
        }
    return 0;
}

bool update_add_rank_sums(Graph *graph, const UpdateSetting *setting, ExchangeAttributes like) {
    // A GPU can record only what precedes an unpaired sum.
    const bool waits = like.unpaired && setting->backend->gpu >= 0;
    int place = 0;
    for (Range bucket = bucket_before(setting, INT64_MAX); bucket.end;) {
        Range next = bucket_before(setting, bucket.begin);
        ExchangeAttributes reduce = like;
        reduce.waits = !next.end;
        place = reduce.waits || waits ? graph->op_count : (int)max64(place, ops_before(graph, bucket));
        Op op = {&exchange_op,
                 pool_copy(graph->pool, &reduce, sizeof reduce),
                 {flat_tensor(graph, STORAGE_GRADIENTS, bucket)},
                 .layer = "ranks"};
        if (!op.attributes || !op.in[0] || !graph_append(graph, op))
            return false;
        memmove(graph->ops + place + 1, graph->ops + place,
                (size_t)(graph->op_count - 1 - place) * sizeof op);
        graph->ops[place++] = op;
        bucket = next;
    }
    return true;
}

// Neighbouring parameters that one op updates.
typedef struct {
    Graph *graph;
    const UpdateSetting *setting;
    Tensor *factor;
    UpdateAttributes attributes;
    bool half_gradients;
    Range values;
} Run;

static Tensor *half_gradients(Graph *graph, const UpdateSetting *setting, Range values) {
    const Tensor *whole = flat_tensor(graph, STORAGE_GRADIENTS, values);
    return whole ? graph_tensor(graph, tensor_in_half(whole, activation_dtype(setting->backend))) : NULL;
}

static bool add_update(const Run *run) {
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
        op.in[slot] = slot == UPDATE_GRADIENTS && run->half_gradients
                          ? half_gradients(run->graph, run->setting, run->values)
                          : flat_tensor(run->graph, storages[slot],
                                        own_share(run->setting->shards, storages[slot], run->values));
        if (!op.in[slot])
            return false;
    }
    return op.attributes && graph_add(run->graph, op);
}

static bool add_exchange(Graph *graph, Tensor *tensor, ExchangeAttributes attributes) {
    attributes.unpaired = true;
    const Op op = {
        &exchange_op, pool_copy(graph->pool, &attributes, sizeof attributes), {tensor}, .layer = "ranks"};
    return tensor && op.attributes && graph_append(graph, op);
}

// A whole storage still has this rank's own terms for the others' shares.
static bool clear_other_shares(Graph *graph, const UpdateSetting *setting) {
    const Model *model = &setting->network->model;
    for (const Parameter *own = model->parameters; own < model->parameters + model->parameter_count; own++) {
        const Range kept = own_share(setting->shards, STORAGE_GRADIENTS, (Range){0, own->room});
        if (network_trains(setting->network, setting->frozen, own->tensor) &&
            !add_exchange(graph, flat_tensor(graph, STORAGE_GRADIENTS, parameter_room(own)),
                          (ExchangeAttributes){.clears = true, .kept = kept}))
            return false;
    }
    return true;
}

// A vector with the length of each rank's shares, whose own length is that of the whole gradient.
static Tensor *gather_lengths(Graph *graph, const UpdateSetting *setting, Tensor *gradients) {
    const Shards shards = setting->shards;
    if (shards.mode == SHARD_OPTIMIZER && !clear_other_shares(graph, setting))
        return NULL;
    const Op measure = {&gradient_factor_op,
                        &(GradientFactorAttributes){.only_length = true},
                        {gradients},
                        .layer = "optimizer"};
    Tensor *own = graph_apply(graph, measure, sizeof(GradientFactorAttributes)),
           *all = own ? flat_tensor(graph, STORAGE_ARENA, (Range){0, shards.count}) : NULL,
           *place = all ? graph_view(graph, all, own->shape, shards.rank * tensor_bytes(own)) : NULL;
    return place &&
                   graph_append(graph,
                                (Op){.type = &copy_op, .in = {own}, .out = {place}, .layer = "ranks"}) &&
                   add_exchange(graph, all, (ExchangeAttributes){.kind = EXCHANGE_GATHER, .waits = true})
               ? all
               : NULL;
}

// Padding, fixed parameters and a gradient's twin in the other storage are all zeros, so the length of whole
// buffers is that of the gradient.
static Tensor *add_factor(Graph *graph, const UpdateSetting *setting, Tensor *scaler) {
    const Model *model = &setting->network->model;
    const int64_t count = setting->bytes[STORAGE_GRADIENTS] / (int64_t)sizeof(float);
    if (count > INT_MAX) {
        refuse("clip_norm and fp16 need a model under the limit of 2^31 parameters on each device");
        return NULL;
    }
    Range halves = {0};
    for (const Parameter *own = model->parameters; own < model->parameters + model->parameter_count; own++)
        if (own->tensor->half_gradient)
            halves = (Range){halves.end ? halves.begin : parameter_room(own).begin, parameter_room(own).end};
    Op op = {&gradient_factor_op,
             &(GradientFactorAttributes){(float)setting->optimizer->clip_norm},
             {flat_tensor(graph, STORAGE_GRADIENTS, (Range){0, count}), scaler,
              halves.end ? half_gradients(graph, setting, halves) : NULL},
             .layer = "optimizer"};
    if (setting->shards.mode && op.in[FACTOR_GRADIENTS])
        op.in[FACTOR_GRADIENTS] = gather_lengths(graph, setting, op.in[FACTOR_GRADIENTS]);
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
static Run run_from(Run run, const Parameter *parameter) {
    const OptimizerSettings *whole = run.setting->optimizer, *optimizer = optimizer_elementwise(whole);
    const bool decays = optimizer->decay == DECAY_ALL || parameter->tensor->shape.rank > 1;
    run.attributes.weight_decay = decays ? (float)optimizer->weight_decay : 0;
    run.attributes.thawed_late = starts_frozen(run.setting->network, parameter->tensor);
    run.attributes.lr_scale = (float)(parameter->lr_scale * (whole->rest ? optimizer->lr / whole->lr : 1));
    run.half_gradients = parameter->tensor->half_gradient;
    run.values = parameter_room(parameter);
    if (parameter->room > INT32_MAX &&
        !run.setting->shards.mode) // one op can take it only without its padding
        run.values.end = run.values.begin + tensor_count(parameter->tensor);
    return run;
}

// Without a factor to wait for, a GPU can start on a bucket as soon as its gradients are there. In a whole
// storage, one rank's shares do not touch.
static bool run_goes_on(const Run *run, const Run *next) {
    const int64_t larger = max64(run->values.end - run->values.begin, next->values.end - next->values.begin);
    const bool fills_bucket = run->setting->backend->gpu >= 0 && !run->factor && larger >= UPDATE_BUCKET;
    return run->setting->shards.mode != SHARD_OPTIMIZER && run->values.end &&
           run->values.end == next->values.begin && next->values.end - run->values.begin <= INT_MAX &&
           !fills_bucket && run->half_gradients == next->half_gradients &&
           run->attributes.weight_decay == next->attributes.weight_decay &&
           run->attributes.lr_scale == next->attributes.lr_scale &&
           run->attributes.thawed_late == next->attributes.thawed_late;
}

static Tensor *as_matrix(const Parameter *parameter, Tensor *flat) {
    const int rows = parameter->tensor->shape.dims[0];
    if (flat)
        flat->shape = (Shape)DIMS(rows, (int)(tensor_count(flat) / rows));
    return flat;
}

static bool add_muon(const Run *run, const Parameter *parameter) {
    const OptimizerSettings *optimizer = run->setting->optimizer;
    Graph *graph = run->graph;
    const int64_t first = parameter_room(parameter).begin;
    const Range values = {first, first + tensor_count(parameter->tensor)};
    const MuonAttributes attributes = {(float)parameter->lr_scale, (float)optimizer->weight_decay,
                                       (float)optimizer->momentum, optimizer->ns_steps,
                                       optimizer->nesterov,        optimizer->rescale};
    const Op op = {&muon_op,
                   pool_copy(graph->pool, &attributes, sizeof attributes),
                   {as_matrix(parameter, flat_tensor(graph, STORAGE_PARAMETERS, values)),
                    as_matrix(parameter, parameter->tensor->half_gradient
                                             ? half_gradients(graph, run->setting, values)
                                             : flat_tensor(graph, STORAGE_GRADIENTS, values)),
                    as_matrix(parameter, flat_tensor(graph, STORAGE_FIRST_MOMENT, values)),
                    [UPDATE_FACTOR] = run->factor},
                   .output_dtype = activation_dtype(run->setting->backend),
                   .layer = "optimizer"};
    return op.attributes && op.in[UPDATE_PARAMETERS] && op.in[UPDATE_GRADIENTS] &&
           op.in[UPDATE_FIRST_MOMENT] && graph_add(graph, op);
}

bool update_add(Graph *graph, const UpdateSetting *setting, Tensor *scaler) {
    const OptimizerSettings *optimizer = optimizer_elementwise(setting->optimizer);
    const Model *model = &setting->network->model;
    double square_decay = optimizer_is_adam(optimizer->type) ? optimizer->betas[1] : optimizer->alpha;
    Run run = {graph, setting,
               .attributes = {optimizer->type, .square_rate = (float)(1 - square_decay),
                              (float)optimizer->eps, optimizer->nesterov}};
    if ((setting->optimizer->clip_norm > 0 || scaler) && model->values[STORAGE_PARAMETERS]) {
        run.factor = add_factor(graph, setting, scaler);
        if (!run.factor)
            return false;
    }
    const bool *for_muon = setting->optimizer->rest ? find_hidden_matrices(graph->pool, model) : NULL;
    if (setting->optimizer->rest && !for_muon)
        return false;
    bool trains = false;
    for (const Parameter *parameter = model->parameters;
         parameter < model->parameters + model->parameter_count; parameter++) {
        if (!network_trains(setting->network, setting->frozen, parameter->tensor))
            continue;
        trains = true;
        if (for_muon && for_muon[parameter - model->parameters]) {
            if (!add_muon(&run, parameter))
                return false;
            continue;
        }
        const Run next = run_from(run, parameter);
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
