// The ops that find the length of the whole gradient, and from it the factor of core/ops/gradient_factor.h.
#pragma once

#include "core/engine/update_setting.h"

// `scaler` may be NULL.
Tensor *add_gradient_factor(Graph *graph, const UpdateSetting *setting, Tensor *scaler);
