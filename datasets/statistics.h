// The mean and standard deviation of each channel or column of a split.
// One that is constant gets a deviation of 1, which leaves it unscaled.
#pragma once

#include "core/train/dataset.h"

bool normalisation_allocate(Pool *pool, int count, Normalisation *normalisation);

// Bytes count as 0..1, and NaN as the mean of the rest.
bool statistics_of_inputs(Pool *pool, const Split *split, Normalisation *statistics);
bool statistics_of_targets(Pool *pool, const Split *split, Normalisation *statistics);

// Points out the first column whose spread is lost beside its mean. `names` may be NULL.
void note_lost_digits(const char *path, const Normalisation *statistics, const char *const *names);
