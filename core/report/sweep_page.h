// sweep.html: the trials as tables and charts.
#pragma once

#include "core/report/trial_text.h"

// What a sweep has found so far.
typedef struct {
    const char *folder, *name;
    const json_t *trials; // an array of `trial` events
    json_t *means;        // over seeds; NULL where none are swept
    Measure score;        // what decides; its key is empty where no trial was validated
    const char *advice;   // may be NULL
} SweepResults;

// The rows that a setting is chosen from.
static inline const json_t *sweep_candidates(const SweepResults *results) {
    return results->means ? results->means : results->trials;
}

bool sweep_page_write(const char *path, const SweepResults *results);
