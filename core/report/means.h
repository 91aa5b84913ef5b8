// The mean and spread of results that repeat one setting, with other seeds or on other folds.
#pragma once

#include "core/report/trial_text.h"

// Gives `mean` the mean of each measure over the rows that did not fail, and under `spread` their sample
// standard deviations, which are null for one row. `rows` have the fields of a `trial` event.
bool means_add(Event *mean, const json_t *rows);

// Whether a setting only picks the random draws, so that it is averaged over and never recommended.
bool is_seed_key(const char *key);

// A row like a trial's for each setting of the keys that are not seeds, in the order of their first trials.
// `seeds` counts its trials that worked, and `trials` has the numbers of all of them, from 1.
json_t *means_over_seeds(const json_t *trials);

// As measure_text, followed by the spread where the row has one.
ShortText mean_text(const json_t *row, const Measure *measure);

// "3", or "2 of 3" where a trial failed.
ShortText seeds_text(const json_t *mean);
