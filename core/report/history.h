// A run's events as curves and latest figures, in memory of a fixed size. A zeroed History is empty.
#pragma once

#include "core/report/chart.h"
#include "core/report/event.h"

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

// The score is the accuracy, or for regression the RMSE. `step` is 0 until there is one.
typedef struct {
    double step, loss, score;
} Reading;

typedef struct {
    bool classifies;
    Curve perplexity[TRACK_COUNT], miou[TRACK_COUNT]; // empty unless the task has them
    Curve loss[TRACK_COUNT], score[TRACK_COUNT], throughput[TRACK_EPOCH + 1], rate;
    Reading training, validation, best; // the latest of each
    double epoch, seconds, samples_per_s;
} History;

// Progress, validation and epoch events: those that the logs and the history take.
bool is_measurement(const json_t *fields);

void history_add(History *history, const json_t *fields);
