// A run's events as curves and latest figures, in memory of a fixed size.
#pragma once

#include "core/base/pool.h"
#include "core/report/chart.h"
#include "core/report/metrics.h"

enum { CURVE_POINTS = 400 };

// Each point is the mean and range of 2^halvings values; the last may have fewer.
typedef struct {
    Point points[CURVE_POINTS];
    int count, halvings;
    int64_t in_last;
} Curve;

// Passes over what is not finite.
void curve_add(Curve *curve, double x, double y);

typedef enum { TRACK_INTERVAL, TRACK_EPOCH, TRACK_BACKGROUND, TRACK_VALIDATION, TRACK_COUNT } Track;

// `step` is 0 until there is one.
typedef struct {
    double step;
    double *values; // by metric
} Reading;

typedef struct {
    const json_t *metrics;
    Curve (*curves)[TRACK_COUNT]; // by metric
    Curve throughput[TRACK_EPOCH + 1], rate;
    Reading training, validation, best; // the latest of each
    double epoch, seconds, samples_per_s;
} History;

// For a zeroed one. It borrows the list of metrics.
bool history_begin(History *history, Pool *pool, const json_t *metrics);

// Progress, validation and epoch events: those that the logs and the history take.
bool is_measurement(const json_t *fields);

void history_add(History *history, const json_t *fields);
