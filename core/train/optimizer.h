// The update as ops. Neighbouring parameters that are treated alike share one, so in F32 most models need
// just one.
#pragma once

#include "core/train/pass.h"

// Says how much of each storage the optimizer needs.
void optimizer_reserve(const Settings *settings, int64_t bytes[STORAGE_COUNT]);

// Appends the update. `scaler` may be NULL.
bool optimizer_add(Graph *graph, const Engine *engine, PassKind kind, Tensor *scaler);
