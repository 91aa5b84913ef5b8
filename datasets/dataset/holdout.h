// `limit` and `val`: which of the training files' samples are trained on, and which held out.
#pragma once

#include "datasets/dataset/data_settings.h"

// `val` is left alone unless it comes out of `train`.
bool hold_out(Pool *pool, const DataSettings *settings, uint64_t seed, Split *train, Split *val);

// A seeded, stratified subset of up to `count` members.
bool split_sample(Pool *pool, const Split *split, int64_t count, uint64_t seed, Split *sample);
