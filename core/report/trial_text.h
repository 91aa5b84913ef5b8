// How a `trial` event is worded, in every form of a sweep's report.
#pragma once

#include "core/base/pool.h"
#include "core/base/text.h"
#include "core/report/event.h"

typedef enum {
    MEASURE_THROUGHPUT,
    MEASURE_EPOCH,
    MEASURE_MEMORY,
    MEASURE_TIME, // this and the rest come from training
    MEASURE_LOSS,
    MEASURE_ACCURACY,
    MEASURE_RMSE,
    MEASURE_PERPLEXITY,
    MEASURE_MIOU,
    MEASURE_COUNT
} Measure;

typedef struct {
    const char *key, *heading, *title;
    bool higher_is_better;
} MeasureInfo;

extern const MeasureInfo measures[MEASURE_COUNT];

// A dash where the trial lacks it.
ShortText measure_text(const json_t *trial, Measure measure);
bool any_trial_has(const json_t *trials, const char *key);

// Text as it is, and other values as JSON, which an override reads back. "?" where memory ran out.
const char *setting_text(Pool *pool, const json_t *value);

// NULL for a trial that is ok.
const char *trial_fault(const json_t *trial);
