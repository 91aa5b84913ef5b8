// The closing line of a sweep: which setting to use.
#pragma once

#include "cmd/command.h"
#include "core/report/sweep_page.h"

typedef struct {
    const char *text;
    const json_t *best;    // the trial or mean that it recommends, or NULL
    bool is_within_spread; // its lead over the next best may be the luck of the seeds
} Advice;

// Whether the trials differ in one of these keys or sections, which are separated by spaces.
bool sweeps_any(const json_t *trials, const char *keys);

bool sweep_advise(Pool *pool, const SweepResults *results, Advice *advice);
