#include "cmd/sweep/advice.h"

#include <math.h>
#include <string.h>

#include "cmd/job.h"
#include "core/report/ranking.h"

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

// Among those that worked on a device with this prefix.
static const json_t *find_fastest(const json_t *trials, const char *device) {
    const char *key = usual_measures[MEASURE_THROUGHPUT].key.text;
    const json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        if (strcmp(json_text_at(trial, "status"), "ok") == 0 &&
            starts_with(json_text_at(trial, "device"), device) && !isnan(json_real_at(trial, key)) &&
            (!best || json_real_at(trial, key) > json_real_at(best, key)))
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
        if (json_real_at(trial, "samples_per_s") >= nearly * json_real_at(fastest, "samples_per_s") &&
            json_real_at(json_object_get(trial, "settings"), "batch_size") <
                json_real_at(json_object_get(leanest, "settings"), "batch_size"))
            leanest = trial;
    }
    return leanest;
}

static const char *compare_devices(Pool *pool, const json_t *trials) {
    const json_t *cpu = find_fastest(trials, "cpu"), *gpu = find_fastest(trials, "cuda");
    if (!cpu || !gpu)
        return "";
    double ratio = json_real_at(gpu, "samples_per_s") / json_real_at(cpu, "samples_per_s");
    return pool_format(pool, "; the GPU is %sworth it: at its best it has %.2g times the CPU's best speed",
                       ratio > 1.1 ? "" : "not ", ratio);
}

bool sweeps_any(const json_t *trials, const char *keys) {
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach(swept_settings(trials), key, value) {
        if (override_sets_any(key, keys))
            return true;
    }
    return false;
}

static const char *advise_on_speed(Pool *pool, const json_t *rows, Advice *advice) {
    const json_t *fastest = find_fastest(rows, "");
    if (!fastest)
        return "no trial worked";
    if (!sweeps_any(rows, MODEL_KEYS MACHINE_KEYS "batch_size data freeze"))
        return "these settings hardly change the speed; --train, with validation data, compares what they "
               "learn";
    advice->best = find_leanest(rows, fastest);
    const char *settings = settings_text(pool, advice->best);
    return settings
               ? pool_format(pool, "use %s: %s, at %s samples/s", settings,
                             advice->best == fastest ? "it is the fastest"
                                                     : "it is the smallest batch within 10% of the fastest",
                             format_count(llround(json_real_at(advice->best, "samples_per_s"))).text)
               : NULL;
}

static double spread_of(const json_t *mean, const Measure *score) {
    return json_real_at(json_object_get(mean, "spread"), score->key.text);
}

// "0.41 ± 0.02 over 3 seeds"
static ShortText describe_mean(const json_t *mean, const Measure *score) {
    const double value = ranking_value(mean, score), spread = spread_of(mean, score);
    return isnan(spread) ? format_short("%.4g with one seed", value)
                         : format_short("%.4g ± %.2g over %d seeds", value, spread,
                                        (int)json_integer_at(mean, "seeds"));
}

// What there is to say of the nearest rival. That can be ahead, if it lost some of its seeds.
static const char *describe_lead(Pool *pool, const json_t *means, const Measure *score, Advice *advice) {
    const double sign = score->rises ? 1 : -1;
    const json_t *rival = NULL;
    double lead = INFINITY;
    for (size_t i = 0; i < json_array_size(means); i++) {
        const json_t *mean = json_array_get(means, i);
        const double gap = sign * (ranking_value(advice->best, score) - ranking_value(mean, score));
        if (mean != advice->best && gap < lead) {
            rival = mean;
            lead = gap;
        }
    }
    const char *settings = rival ? settings_text(pool, rival) : "";
    if (!settings || !rival)
        return settings;
    if (lead < 0)
        return pool_format(pool, "; %s had %s, which is too few to count", settings,
                           describe_mean(rival, score).text);
    advice->is_within_spread = lead <= fmax(spread_of(advice->best, score), spread_of(rival, score));
    return advice->is_within_spread
               ? pool_format(pool, "; its lead of %.2g over %s is within the spread, so it may be luck", lead,
                             settings)
               : "";
}

static const char *advise_on_score(Pool *pool, const SweepResults *results, const json_t *best,
                                   Advice *advice) {
    const Measure *score = &results->score;
    const char *settings = settings_text(pool, best);
    if (!settings)
        return NULL;
    if (!*settings)
        return pool_format(pool, "%s was %s; a seed is not a setting to choose", score->key.text,
                           describe_mean(best, score).text);
    advice->best = best;
    if (!results->means)
        return pool_format(pool, "use %s: it had the best %s, %.4g", settings, score->key.text,
                           ranking_value(best, score));
    const char *lead = describe_lead(pool, results->means, score, advice);
    return lead ? pool_format(pool, "use %s: it had the best mean %s, %s%s", settings, score->key.text,
                              describe_mean(best, score).text, lead)
                : NULL;
}

bool sweep_advise(Pool *pool, const SweepResults *results, Advice *advice) {
    const json_t *rows = sweep_candidates(results);
    const int *order = ranking_order(pool, rows, &results->score);
    *advice = (Advice){0};
    if (!order)
        return false;
    const json_t *first = json_array_get(rows, (size_t)*order);
    const char *text = isnan(ranking_value(first, &results->score))
                           ? advise_on_speed(pool, rows, advice)
                           : advise_on_score(pool, results, first, advice);
    const char *devices = advice->best ? compare_devices(pool, rows) : "";
    const char *doubt = advice->best && !isnan(ranking_value(first, &results->score)) &&
                                sweeps_any(rows, "folds data.val data.group data.limit data.path")
                            ? "; but these settings can change the validation samples, and scores on other "
                              "samples cannot be compared"
                            : "";
    advice->text = text && devices ? pool_format(pool, "%s%s%s", text, devices, doubt) : NULL;
    return advice->text != NULL;
}
