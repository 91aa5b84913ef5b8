#include "core/report/trial_text.h"

#include <math.h>
#include <string.h>

#include "core/report/metrics.h"
#include "core/report/page.h"

const Measure usual_measures[USUAL_MEASURES] = {
    {{"samples_per_s"}, {"samples/s"}, {"Samples a second"}, UNIT_RATE, .rises = true, .is_drawn = true},
    {{"epoch_seconds"}, {"epoch"}, {"Time for an epoch"}, UNIT_SECONDS, .is_drawn = true},
    {{"memory_bytes"}, {"memory"}, {"Memory"}, UNIT_BYTES, .is_drawn = true},
    {{"seconds"}, {"time"}, {"Time for the run"}, UNIT_SECONDS, .is_drawn = true},
    {{"val_loss"}, {"val loss"}, {"Validation loss"}, .is_drawn = true},
};

const Measure training_loss = {{"train_loss"}, {"train loss"}, {"Training loss"}, .is_drawn = true};

static Measure measure_of(const json_t *metrics, int index) {
    const ListedMetric metric = metric_at(metrics, index);
    return (Measure){.key = metric_key(&metric, PHASE_VALIDATION),
                     .heading = format_short("val %s", metric_brief(&metric).text),
                     .title = format_short("Validation %s", metric_title(&metric).text),
                     .unit = metric.is_share ? UNIT_SHARE : UNIT_NONE,
                     .rises = metric.rises,
                     .is_drawn = metric.is_drawn};
}

static bool add_if_new(Pool *pool, Measures *measures, Measure measure) {
    for (int i = 0; i < measures->count; i++)
        if (strcmp(measures->items[i].key.text, measure.key.text) == 0)
            return true;
    return POOL_APPEND(pool, measures->items, measures->count, measure);
}

bool measures_list(Pool *pool, const json_t *trials, Measures *measures) {
    bool ok = true;
    *measures = (Measures){0};
    for (int i = 0; ok && i < USUAL_MEASURES; i++)
        ok = add_if_new(pool, measures, usual_measures[i]);
    for (size_t trial = 0; trial < json_array_size(trials); trial++) {
        const json_t *metrics = json_object_get(json_array_get(trials, trial), "metrics");
        for (int i = 0; ok && i < metrics_count(metrics); i++)
            ok = add_if_new(pool, measures, measure_of(metrics, i));
    }
    return ok;
}

Measure measure_leading(const json_t *trial) {
    const json_t *metrics = json_object_get(trial, "metrics");
    const int index = metric_leading(metrics, PHASE_VALIDATION, 0);
    return index < 0 ? (Measure){.heading = {"score"}} : measure_of(metrics, index);
}

ShortText measure_text(const json_t *trial, const Measure *measure) {
    const double value = json_real_at(trial, measure->key.text);
    switch (isnan(value) ? UNIT_NONE : measure->unit) {
    case UNIT_SECONDS:
        return value < 0.9995 ? format_short(value < 0.01 ? "%.2fms" : "%.0fms", 1000 * value)
                              : format_duration(value);
    case UNIT_BYTES:
        return format_bytes(llround(value));
    case UNIT_SHARE:
        return format_percent(value);
    default:
        return format_figure(value);
    }
}

bool any_trial_has(const json_t *trials, const char *key) {
    for (size_t i = 0; i < json_array_size(trials); i++)
        if (json_object_get(json_array_get(trials, i), key))
            return true;
    return false;
}

const char *setting_text(Pool *pool, const json_t *value) {
    const size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(15);
    if (!value || json_is_string(value))
        return value ? json_string_value(value) : "";
    size_t length = json_dumpb(value, NULL, 0, flags);
    char *text = POOL_NEW(pool, char, length + 1);
    return text && json_dumpb(value, text, length, flags) ? text : "?";
}

const char *settings_label(Pool *pool, const json_t *trial, const char *left_out) {
    const char *label = "", *key = NULL;
    const json_t *value = NULL;
    json_object_foreach(json_object_get(trial, "settings"), key, value) {
        if (label && !(left_out && strcmp(key, left_out) == 0))
            label = pool_format(pool, "%s%s%s=%s", label, *label ? " " : "", key, setting_text(pool, value));
    }
    return label;
}

void trial_copy_field(Event *to, const json_t *from, const char *key) {
    if (json_object_get(from, key))
        event_value(to, key, json_incref(json_object_get(from, key)));
}

const char *trial_fault(const json_t *trial) {
    const char *status = json_text_at(trial, "status");
    return strcmp(status, "out_of_memory") == 0 ? "out of memory"
           : strcmp(status, "failed") == 0      ? "failed"
                                                : NULL;
}
