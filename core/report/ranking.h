// Which of several results is the best. `rows` is an array of objects with the fields of a `trial` event.
#pragma once

#include "core/report/trial_text.h"

// The measure that `monitor` names. Two losses cannot be compared by their values, so where they differ the
// leading metric stands in for val_loss. Its key is empty where no row has it.
bool ranking_measure(Pool *pool, const json_t *rows, const char *monitor, bool losses_differ,
                     Measure *deciding);

// NaN for a row that lacks it, or that failed.
double ranking_value(const json_t *row, const Measure *measure);

// The rows' places in the array, best first, and those with no value last. A mean over fewer seeds comes
// after those over more, since it leaves out the seeds that went worst.
int *ranking_order(Pool *pool, const json_t *rows, const Measure *measure);

// The validation scores that some row has: the one with the key `deciding` first, and then the drawn ones
// or, with `all`, every one.
bool ranking_scores(Pool *pool, const json_t *rows, const char *deciding, bool all, Measures *scores);
