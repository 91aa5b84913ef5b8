#include "cmd/sweep/advice.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "cmd/job.h"
#include "core/report/trial_text.h"

// As arguments that can be typed again.
static const char *settings_text(Pool *pool, const json_t *trial) {
    const char *text = "", *key = NULL;
    json_t *value = NULL;
    json_object_foreach(json_object_get(trial, "settings"), key, value) {
        const char *shown = setting_text(pool, value);
        const char *quote = strpbrk(shown, " []{}\"$") ? "'" : "";
        text = text ? pool_format(pool, "%s%s%s=%s%s%s", text, *text ? " " : "", key, quote, shown, quote)
                    : NULL;
    }
    return text;
}

// The trial with the most of `key`, times `sign`, among those that worked on a device with this prefix.
static const json_t *find_best(const json_t *trials, const char *key, double sign, const char *device) {
    const json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        if (strcmp(field_text(trial, "status"), "ok") == 0 &&
            starts_with(field_text(trial, "device"), device) && !isnan(field_real(trial, key)) &&
            (!best || sign * field_real(trial, key) > sign * field_real(best, key)))
            best = trial;
    }
    return best;
}

// Speed within the noise of a short timing is not worth more memory, or a larger batch, which learns less
// from an epoch.
static const json_t *find_leanest(const json_t *trials, const json_t *fastest) {
    const double nearly = 0.9;
    const json_t *leanest = fastest;
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        if (field_real(trial, "samples_per_s") >= nearly * field_real(fastest, "samples_per_s") &&
            field_real(json_object_get(trial, "settings"), "batch_size") <
                field_real(json_object_get(leanest, "settings"), "batch_size"))
            leanest = trial;
    }
    return leanest;
}

static const char *compare_devices(Pool *pool, const json_t *trials) {
    const json_t *cpu = find_best(trials, "samples_per_s", 1, "cpu"),
                 *gpu = find_best(trials, "samples_per_s", 1, "cuda");
    if (!cpu || !gpu)
        return "";
    double ratio = field_real(gpu, "samples_per_s") / field_real(cpu, "samples_per_s");
    return pool_format(pool, "; the GPU is %sworth it: at its best it has %.2g times the CPU's best speed",
                       ratio > 1.1 ? "" : "not ", ratio);
}

static bool sweeps_any(const json_t *trials, const char *keys) {
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach(json_object_get(json_array_get(trials, 0), "settings"), key, value) {
        if (override_sets_any(key, keys))
            return true;
    }
    return false;
}

// Two losses cannot be compared by their values. The key is empty where no trial has the one asked for.
static Measure fair_measure(const json_t *trials, const Measures *measures, const char *monitor) {
    if (strcasecmp(monitor, usual_measures[MEASURE_LOSS].key.text) == 0 && sweeps_any(trials, "loss outputs"))
        for (size_t i = 0; i < json_array_size(trials); i++)
            if (*measure_leading(json_array_get(trials, i)).key.text)
                return measure_leading(json_array_get(trials, i));
    for (int i = MEASURE_LOSS; i < measures->count; i++)
        if (strcasecmp(monitor, measures->items[i].key.text) == 0)
            return measures->items[i];
    return (Measure){0};
}

const char *sweep_advice(Pool *pool, const json_t *trials, const char *monitor, const json_t **best) {
    Measures measures;
    if (!measures_list(pool, trials, &measures))
        return NULL;
    const Measure measure = fair_measure(trials, &measures, monitor);
    const json_t *fastest = find_best(trials, "samples_per_s", 1, "");
    const json_t *scored = find_best(trials, measure.key.text, measure.rises ? 1 : -1, "");
    *best = scored ? scored : fastest ? find_leanest(trials, fastest) : NULL;
    if (!*best)
        return "no trial worked";
    if (!scored && !sweeps_any(trials, MODEL_KEYS MACHINE_KEYS "batch_size data freeze")) {
        *best = NULL;
        return "these settings hardly change the speed; --train, with validation data, compares what they "
               "learn";
    }
    const char *settings = settings_text(pool, *best), *devices = compare_devices(pool, trials);
    if (!settings || !devices)
        return NULL;
    if (scored)
        return pool_format(pool, "use %s: it had the best %s, %.4g%s", settings, measure.key.text,
                           field_real(scored, measure.key.text), devices);
    return pool_format(pool, "use %s: %s, at %s samples/s%s", settings,
                       *best == fastest ? "it is the fastest"
                                        : "it is the smallest batch within 10% of the fastest",
                       format_count(llround(field_real(*best, "samples_per_s"))).text, devices);
}
