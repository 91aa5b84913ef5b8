// What the ops at the end of a step are built from.
#pragma once

#include "core/engine/network.h"
#include "core/engine/shards.h"
#include "core/graph/backend.h"
#include "core/optimizer/optimizer.h"

typedef struct {
    const Network *network;
    const Backend *backend;
    const OptimizerSettings *optimizer;
    const int64_t *bytes; // of each storage
    Shards shards;
    bool frozen; // the first layers are fixed
} UpdateSetting;

static inline bool update_trains(const UpdateSetting *setting, const Parameter *parameter) {
    return network_trains(setting->network, setting->frozen, parameter->tensor);
}

// Some of the gradients, from where they are kept in F32 or in 16 bits.
static inline Tensor *update_gradients(Graph *graph, const UpdateSetting *setting, Range values,
                                       bool are_half) {
    return are_half ? graph_flat(graph, STORAGE_HALF_GRADIENTS, activation_dtype(setting->backend), values)
                    : graph_flat(graph, STORAGE_GRADIENTS, DTYPE_F32, values);
}
