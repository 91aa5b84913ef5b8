// The mean and standard deviation of each channel or column of a split.
// One that is constant gets a deviation of 1, which leaves it unscaled.
#pragma once

#include "core/data/source.h"

// Of the field in this place. Bytes count as 0..1. An input's NaN counts as the mean of the rest, which will
// stand in for it, and a target's counts for nothing.
bool statistics_of_field(Pool *pool, const Split *split, int field, Normalisation *statistics);

// Replaces each mean with the median, and each deviation with the distance between the quartiles, unless that
// is zero.
bool statistics_make_robust(const Split *split, int field, Normalisation *statistics);

// Points out the first column whose spread is lost beside its mean. `names` may be NULL.
void note_lost_digits(const char *path, const Normalisation *statistics, const char *const *names);
