// The end of a step as ops: the sums of the gradients over ranks, and the optimizer.
#pragma once

#include "core/engine/network.h"
#include "core/engine/shards.h"
#include "core/graph/backend.h"
#include "core/ops/exchange.h"
#include "core/optimizer/schedule.h"

static inline bool scales_loss(const Backend *backend) {
    return backend->precision == PRECISION_FP16;
}

// Says how much of each storage the optimizer needs.
void update_reserve(const Schedule *schedule, Shards shards, int64_t bytes[STORAGE_COUNT]);

typedef struct {
    const Network *network;
    const Backend *backend;
    const OptimizerSettings *optimizer;
    const int64_t *bytes; // of each storage
    Shards shards;
    bool frozen; // the first layers are fixed
} UpdateSetting;

// Sums the gradients in buckets, each of which starts as soon as the backward pass has finished with it.
// `like` is what their attributes share.
bool update_add_rank_sums(Graph *graph, const UpdateSetting *setting, ExchangeAttributes like);

// Neighbouring parameters that are treated alike share one op, so in F32 most models need just one. `scaler`
// may be NULL.
bool update_add(Graph *graph, const UpdateSetting *setting, Tensor *scaler);
