#include "core/report/history.h"

#include <math.h>

static Point blend(Point a, Point b, double share_of_b) {
    return (Point){a.x * (1 - share_of_b) + b.x * share_of_b, a.y * (1 - share_of_b) + b.y * share_of_b,
                   fmin(a.low, b.low), fmax(a.high, b.high)};
}

void curve_add(Curve *curve, double x, double y) {
    Point point = {x, y, y, y}, *points = curve->points;
    if (!isfinite(x) || !isfinite(y))
        return;
    if (curve->count && curve->in_last < (int64_t)1 << curve->halvings) {
        points[curve->count - 1] = blend(points[curve->count - 1], point, 1 / (double)++curve->in_last);
        return;
    }
    if (curve->count == CURVE_POINTS) {
        curve->count /= 2;
        curve->halvings++;
        for (int i = 0; i < curve->count; i++)
            points[i] = blend(points[2 * i], points[2 * i + 1], 0.5);
    }
    points[curve->count++] = point;
    curve->in_last = 1;
}

bool history_begin(History *history, Pool *pool, const json_t *metrics) {
    const int count = metrics_count(metrics);
    history->metrics = metrics;
    history->curves = pool_alloc(pool, (size_t)count, sizeof *history->curves);
    history->training.values = POOL_NEW(pool, double, count);
    history->validation.values = POOL_NEW(pool, double, count);
    history->best.values = POOL_NEW(pool, double, count);
    return history->curves && history->training.values && history->validation.values && history->best.values;
}

static void take_reading(const History *history, Phase phase, const json_t *fields, Reading *reading) {
    reading->step = json_real_at(fields, "step");
    for (int i = 0; i < metrics_count(history->metrics); i++) {
        const ListedMetric metric = metric_at(history->metrics, i);
        reading->values[i] = metric_value(&metric, phase, fields);
    }
}

static void add_points(History *history, Track track, const json_t *fields) {
    const Phase phase = track >= TRACK_BACKGROUND ? PHASE_VALIDATION : PHASE_TRAINING;
    for (int i = 0; i < metrics_count(history->metrics); i++) {
        const ListedMetric metric = metric_at(history->metrics, i);
        curve_add(&history->curves[i][track], json_real_at(fields, "step"),
                  metric_value(&metric, phase, fields));
    }
}

static void add_training(History *history, Track track, const json_t *fields) {
    double step = json_real_at(fields, "step");
    if (step != history->training.step) // an interval and an epoch may end together
        curve_add(&history->rate, step, json_real_at(fields, "lr"));
    add_points(history, track, fields);
    take_reading(history, PHASE_TRAINING, fields, &history->training);
    history->samples_per_s = json_real_at(fields, "samples_per_s");
    curve_add(&history->throughput[track], step, history->samples_per_s);
}

bool is_measurement(const json_t *fields) {
    return event_is(fields, "progress") || event_is(fields, "validation") || event_is(fields, "epoch");
}

void history_add(History *history, const json_t *fields) {
    history->epoch = fmax(history->epoch, json_real_at(fields, "epoch"));
    history->seconds = fmax(history->seconds, json_real_at(fields, "seconds"));
    if (!event_is(fields, "validation"))
        add_training(history, event_is(fields, "epoch") ? TRACK_EPOCH : TRACK_INTERVAL, fields);
    if (json_flag_at(fields, "background")) {
        add_points(history, TRACK_BACKGROUND, fields);
    } else if (json_object_get(fields, "val_loss")) {
        add_points(history, TRACK_VALIDATION, fields);
        take_reading(history, PHASE_VALIDATION, fields, &history->validation);
    }
    if (json_flag_at(fields, "best"))
        take_reading(history, PHASE_VALIDATION, fields, &history->best);
}
