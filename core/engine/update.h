// The optimizer's step, as ops.
#pragma once

#include "core/engine/update_setting.h"
#include "core/optimizer/schedule.h"

static inline bool scales_loss(const Backend *backend) {
    return backend->precision == PRECISION_FP16;
}

// Says how much of each storage the optimizer needs.
void update_reserve(const Schedule *schedule, Shards shards, int64_t bytes[STORAGE_COUNT]);

// Neighbouring parameters that are treated alike share one op, so in F32 most models need just one. `scaler`
// may be NULL.
bool update_add(Graph *graph, const UpdateSetting *setting, Tensor *scaler);
