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

static Reading add_reading(History *history, Track track, const json_t *fields) {
    static const char *const keys[2][5] = {
        {"train_loss", "train_rmse", "train_accuracy", "train_perplexity", ""},
        {"val_loss", "val_rmse", "val_accuracy", "val_perplexity", "val_miou"}};
    const char *const *key = keys[track >= TRACK_BACKGROUND];
    Reading reading = {field_real(fields, "step"), field_real(fields, key[0]),
                       field_real(fields, key[1 + history->classifies])};
    curve_add(&history->loss[track], reading.step, reading.loss);
    curve_add(&history->score[track], reading.step, reading.score);
    curve_add(&history->perplexity[track], reading.step, field_real(fields, key[3]));
    curve_add(&history->miou[track], reading.step, field_real(fields, key[4]));
    return reading;
}

static void add_training(History *history, Track track, const json_t *fields) {
    double step = field_real(fields, "step");
    if (step != history->training.step) // an interval and an epoch may end together
        curve_add(&history->rate, step, field_real(fields, "lr"));
    history->training = add_reading(history, track, fields);
    history->samples_per_s = field_real(fields, "samples_per_s");
    curve_add(&history->throughput[track], step, history->samples_per_s);
}

bool is_measurement(const json_t *fields) {
    return event_is(fields, "progress") || event_is(fields, "validation") || event_is(fields, "epoch");
}

void history_add(History *history, const json_t *fields) {
    history->epoch = fmax(history->epoch, field_real(fields, "epoch"));
    history->seconds = fmax(history->seconds, field_real(fields, "seconds"));
    if (!event_is(fields, "validation"))
        add_training(history, event_is(fields, "epoch") ? TRACK_EPOCH : TRACK_INTERVAL, fields);
    if (json_is_true(json_object_get(fields, "background")))
        add_reading(history, TRACK_BACKGROUND, fields);
    else if (json_object_get(fields, "val_loss"))
        history->validation = add_reading(history, TRACK_VALIDATION, fields);
    if (json_is_true(json_object_get(fields, "best")))
        history->best = history->validation;
}
