#include "core/engine/clipping.h"

#include <limits.h>

#include "core/engine/exchanges.h"
#include "core/ops/gradient_factor.h"

// A whole storage still has this rank's own terms for the others' shares.
static bool clear_other_shares(Graph *graph, const UpdateSetting *setting) {
    const Model *model = &setting->network->model;
    for (const Parameter *own = model->parameters; own < model->parameters + model->parameter_count; own++) {
        const Range kept = own_share(setting->shards, STORAGE_GRADIENTS, (Range){0, own->room});
        if (update_trains(setting, own) &&
            !add_shard_exchange(graph, graph_flat(graph, STORAGE_GRADIENTS, DTYPE_F32, parameter_room(own)),
                                (ExchangeAttributes){.clears = true, .kept = kept}))
            return false;
    }
    return true;
}

static Tensor *apply(Graph *graph, Op op, GradientFactorAttributes attributes) {
    op.type = &gradient_factor_op;
    op.attributes = &attributes;
    op.layer = "optimizer";
    return op.in[FACTOR_GRADIENTS] ? graph_apply(graph, op, sizeof attributes) : NULL;
}

// A vector with the length of each rank's shares, whose own length is that of the whole gradient.
static Tensor *gather_lengths(Graph *graph, const UpdateSetting *setting, Tensor *gradients) {
    if (setting->shards.mode == SHARD_OPTIMIZER && !clear_other_shares(graph, setting))
        return NULL;
    Tensor *own = apply(graph, (Op){.in = {gradients}}, (GradientFactorAttributes){.only_length = true});
    return add_gather(graph, setting->shards, own, true);
}

// From the first parameter whose gradient is kept in 16 bits to the last.
static Range half_gradient_values(const Model *model) {
    Range values = {0};
    for (const Parameter *own = model->parameters; own < model->parameters + model->parameter_count; own++)
        if (own->tensor->half_gradient)
            values = (Range){values.end ? values.begin : parameter_room(own).begin, parameter_room(own).end};
    return values;
}

// Padding, fixed parameters and a gradient's twin in the other storage are all zeros, so the length of whole
// buffers is that of the gradient.
Tensor *add_gradient_factor(Graph *graph, const UpdateSetting *setting, Tensor *scaler) {
    const int64_t count = setting->bytes[STORAGE_GRADIENTS] / (int64_t)sizeof(float);
    if (count > INT_MAX) {
        refuse("clip_norm and fp16 need a model under the limit of 2^31 parameters on each device");
        return NULL;
    }
    const Range halves = half_gradient_values(&setting->network->model);
    Op op = {.in = {graph_flat(graph, STORAGE_GRADIENTS, DTYPE_F32, (Range){0, count}), scaler}};
    if (halves.end && !(op.in[FACTOR_HALF_GRADIENTS] = update_gradients(graph, setting, halves, true)))
        return NULL;
    if (setting->shards.mode)
        op.in[FACTOR_GRADIENTS] = gather_lengths(graph, setting, op.in[FACTOR_GRADIENTS]);
    return apply(graph, op, (GradientFactorAttributes){.clip_norm = (float)setting->optimizer->clip_norm});
}
