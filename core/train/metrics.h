// Sums over targets, and the means that are reported from them.
#pragma once

#include <math.h>

#include "core/train/settings.h"

typedef struct {
    double sums[METRIC_COUNT];
    double miou; // of an evaluation of masks; it comes from the confusion matrix, and cannot be added up
} Metrics;

static inline void metrics_add(Metrics *total, const Metrics *part) {
    for (int i = 0; i < METRIC_COUNT; i++)
        total->sums[i] += part->sums[i];
}

static inline double metrics_value(const Metrics *metrics, Monitor which) {
    static const int sums[] = {METRIC_LOSS, METRIC_CORRECT, METRIC_SQUARED_ERROR, METRIC_ABSOLUTE_ERROR,
                               METRIC_LOG_LOSS};
    if (which == MONITOR_MIOU)
        return metrics->miou;
    double mean = metrics->sums[sums[which]] / metrics->sums[METRIC_TARGETS];
    return which == MONITOR_RMSE ? sqrt(mean) : which == MONITOR_PERPLEXITY ? exp(mean) : mean;
}

// The mean, over the classes that are there or are predicted, of their intersection over their union.
static inline double mean_iou(const int64_t *counts, int64_t classes) {
    double sum = 0, present = 0;
    for (int64_t own = 0; own < classes; own++) {
        int64_t both = counts[own * classes + own], either = -both;
        for (int64_t other = 0; other < classes; other++)
            either += counts[own * classes + other] + counts[other * classes + own];
        sum += either ? (double)both / (double)either : 0;
        present += either > 0;
    }
    return sum / present;
}
