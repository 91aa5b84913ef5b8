// Validation samples that are also trained on make a model look better than it is.
#pragma once

#include "core/data/source.h"

// Says so where the training split has clearly more of the validation samples than its own repeats explain.
bool note_overlap(const Split *train, const Split *val);
