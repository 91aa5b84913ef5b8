// How a `trial` event is worded, in every form of a sweep's report. Means over seeds and the runs of a
// comparison have the same fields, and are worded alike.
#pragma once

#include "core/base/pool.h"
#include "core/base/text.h"
#include "core/report/event.h"

typedef enum { UNIT_NONE, UNIT_RATE, UNIT_SECONDS, UNIT_BYTES, UNIT_SHARE } Unit;

// One figure that trials are compared by.
typedef struct {
    ShortText key, heading, title;
    Unit unit;
    bool rises, is_drawn;
} Measure;

// Those that every sweep has come first. The last two of them need training.
enum { MEASURE_THROUGHPUT, MEASURE_EPOCH, MEASURE_MEMORY, MEASURE_TIME, MEASURE_LOSS, USUAL_MEASURES };

extern const Measure usual_measures[USUAL_MEASURES], training_loss;

typedef struct {
    Measure *items;
    int count;
} Measures;

// The usual ones, and then every metric that some trial has.
bool measures_list(Pool *pool, const json_t *trials, Measures *measures);

// The metric that leads the trial's first output. Its key is empty where the trial has none.
Measure measure_leading(const json_t *trial);

// A dash where the trial lacks it.
ShortText measure_text(const json_t *trial, const Measure *measure);
bool any_trial_has(const json_t *trials, const char *key);

// NULL where the row lacks it.
static inline json_t *setting_of(const json_t *row, const char *key) {
    return json_object_get(json_object_get(row, "settings"), key);
}

// Every trial of a sweep has the same keys, so those of the first one's settings stand for all.
static inline json_t *swept_settings(const json_t *rows) {
    return json_object_get(json_array_get(rows, 0), "settings");
}

// Text as it is, and other values as JSON, which an override reads back. "?" where memory ran out.
const char *setting_text(Pool *pool, const json_t *value);

// "KEY=VALUE KEY=VALUE" of its settings, without `left_out`, which may be NULL.
const char *settings_label(Pool *pool, const json_t *trial, const char *left_out);

// Nothing where `from` lacks it.
void trial_copy_field(Event *to, const json_t *from, const char *key);

// NULL for a trial that is ok.
const char *trial_fault(const json_t *trial);
