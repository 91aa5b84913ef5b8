// The config's `optimizer`.
#pragma once

#include "core/config/option.h"
#include "core/ops/update.h"

typedef struct {
    OptimizerKind type;
    double lr, weight_decay, clip_norm, momentum, betas[2], alpha, eps;
    enum { DECAY_ALL, DECAY_WEIGHTS } decay;
    bool nesterov;
} OptimizerSettings;

extern const Option optimizer_options[];
