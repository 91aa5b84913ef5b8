// Which runs were validated on the same samples, so that their scores can be compared.
#pragma once

#include "cmd/compare/past_run.h"

typedef struct {
    int count;
    const char *causes; // of there being several, as in "seed and data.val"
    bool differ_in_seed;
} Splits;

// Gives the row of each run that was validated the number of its `split`, from 1.
bool splits_number(Pool *pool, PastRun *runs, int count, Splits *splits);
