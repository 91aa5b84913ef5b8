// The config's `optimizer`.
#pragma once

#include "core/config/option.h"
#include "core/ops/update.h"

typedef struct OptimizerSettings {
    OptimizerKind type;
    double lr, weight_decay, clip_norm, momentum, betas[2], alpha, eps;
    enum { DECAY_ALL, DECAY_WEIGHTS } decay;
    bool nesterov;

    // Muon's
    int ns_steps;
    bool rescale;
    struct OptimizerSettings *rest;
} OptimizerSettings;

// The rule for the parameters that are updated value by value.
static inline const OptimizerSettings *optimizer_elementwise(const OptimizerSettings *optimizer) {
    return optimizer->rest ? optimizer->rest : optimizer;
}

extern const Option optimizer_options[];
