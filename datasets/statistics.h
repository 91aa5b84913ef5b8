// The mean and standard deviation of each channel or column of a split.
// One that is constant gets a deviation of 1, which leaves it unscaled.
#pragma once

#include "core/train/dataset.h"

bool normalisation_allocate(Pool *pool, int count, Normalisation *normalisation);

// Bytes count as 0..1.
bool statistics_of_inputs(Pool *pool, const Split *split, Normalisation *statistics);
bool statistics_of_targets(Pool *pool, const Split *split, Normalisation *statistics);
