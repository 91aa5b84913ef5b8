// `limit` and `val`: which of the training files' samples are trained on, and which held out.
#pragma once

#include "datasets/data_settings.h"

// `val` is left alone unless it comes out of `train`.
bool hold_out(Pool *pool, const DataSettings *settings, uint64_t seed, Split *train, Split *val);
