#include "core/report/means.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/json.h"
#include "core/report/ranking.h"

static void add_measure(Event *mean, Event *spread, const json_t *rows, const Measure *measure) {
    double count = 0, average = 0, squares = 0; // Welford's sums
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const double value = ranking_value(json_array_get(rows, i), measure), miss = value - average;
        if (isnan(value))
            continue;
        average += miss / ++count;
        squares += miss * (value - average);
    }
    if (count == 0)
        return;
    event_real(mean, measure->key.text, average);
    event_real(spread, measure->key.text, count > 1 ? sqrt(squares / (count - 1)) : NAN);
}

bool means_add(Event *mean, const json_t *rows) {
    Pool pool = {0};
    Measures measures;
    Event spread = event_part();
    const bool ok = measures_list(&pool, rows, &measures);
    for (int i = 0; ok && i < measures.count; i++)
        add_measure(mean, &spread, rows, &measures.items[i]);
    event_value(mean, "spread", event_adopt(mean, spread));
    for (size_t i = 0; i < json_array_size(rows); i++) // a trial that was refused has none
        trial_copy_field(mean, json_array_get(rows, i), "metrics");
    pool_free(&pool);
    return ok && (!mean->broken || fail("out of memory"));
}

bool is_seed_key(const char *key) {
    return strcmp(key, "seed") == 0 || strcmp(key, "data.seed") == 0;
}

static json_t *without_seeds(const json_t *trial) {
    json_t *settings = json_object(), *value = NULL;
    const char *key = NULL;
    json_object_foreach(json_object_get(trial, "settings"), key, value) {
        if (!is_seed_key(key))
            settings = json_with_key(settings, key, json_incref(value));
    }
    return settings;
}

// The numbers of the trials, from 1, under the text of the settings that they share.
static json_t *group_trials(const json_t *trials) {
    json_t *groups = json_object();
    for (size_t i = 0; groups && i < json_array_size(trials); i++) {
        json_t *settings = without_seeds(json_array_get(trials, i));
        char *text = settings ? json_print(settings, 0) : NULL;
        json_t *earlier = text ? json_object_get(groups, text) : NULL;
        groups = json_with_key(
            groups, text,
            json_with_item(earlier ? json_incref(earlier) : json_array(), json_integer((json_int_t)i + 1)));
        free(text);
        json_decref(settings);
    }
    return groups;
}

static json_t *mean_of_trials(const json_t *trials, json_t *numbers) {
    json_t *rows = json_array();
    const json_t *example = NULL; // one that worked, if any did
    int worked = 0;
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        json_t *trial = json_array_get(trials, (size_t)json_integer_value(json_array_get(numbers, i)) - 1);
        rows = json_with_item(rows, json_incref(trial));
        example = worked ? example : trial;
        worked += !trial_fault(trial);
    }
    Event mean = {json_object(), .broken = !rows};
    event_value(&mean, "settings", without_seeds(example));
    trial_copy_field(&mean, example, "status");
    trial_copy_field(&mean, example, "device");
    event_integer(&mean, "seeds", worked);
    event_value(&mean, "trials", json_incref(numbers));
    const bool ok = means_add(&mean, rows);
    json_decref(rows);
    if (!ok)
        json_decref(mean.fields);
    return ok ? mean.fields : NULL;
}

json_t *means_over_seeds(const json_t *trials) {
    json_t *groups = group_trials(trials), *means = groups ? json_array() : NULL, *numbers = NULL;
    const char *key = NULL;
    json_object_foreach(groups, key, numbers) {
        means = json_with_item(means, mean_of_trials(trials, numbers));
    }
    json_decref(groups);
    if (!means)
        fail("out of memory");
    return means;
}

ShortText mean_text(const json_t *row, const Measure *measure) {
    const json_t *spreads = json_object_get(row, "spread");
    const double spread = json_real_at(spreads, measure->key.text);
    const ShortText mean = measure_text(row, measure);
    const char *point = strchr(mean.text, '.');
    if (isnan(spread))
        return mean;
    if (measure->unit <= UNIT_RATE && point &&
        !strchr(mean.text, 'e')) // as many decimals, so that they line up
        return format_short("%s ± %.*f", mean.text, (int)strlen(point + 1), spread);
    return format_short("%s ± %s", mean.text, measure_text(spreads, measure).text);
}

ShortText seeds_text(const json_t *mean) {
    const int worked = (int)json_integer_at(mean, "seeds"),
              all = (int)json_array_size(json_object_get(mean, "trials"));
    return worked < all ? format_short("%d of %d", worked, all) : format_short("%d", all);
}
