// Sums over samples, and the means that are reported from them.
#pragma once

#include <math.h>

#include "core/train/settings.h"

typedef struct {
    double sums[METRIC_COUNT];
} Metrics;

static inline void metrics_add(Metrics *total, const Metrics *part) {
    for (int i = 0; i < METRIC_COUNT; i++)
        total->sums[i] += part->sums[i];
}

static inline double metrics_value(const Metrics *metrics, Monitor which) {
    static const int sums[] = {METRIC_LOSS, METRIC_CORRECT, METRIC_SQUARED_ERROR, METRIC_ABSOLUTE_ERROR};
    double mean = metrics->sums[sums[which]] / metrics->sums[METRIC_SAMPLES];
    return which == MONITOR_RMSE ? sqrt(mean) : mean;
}
