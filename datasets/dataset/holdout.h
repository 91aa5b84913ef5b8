// `limit`, `val` and `folds`: which of the training files' samples are trained on, and which held out.
#pragma once

#include "datasets/dataset/data_settings.h"

typedef struct {
    uint64_t seed;
    int folds, fold; // how many there are, or 0, and the one that is held out, from 0
} HoldOut;

// `val` is left alone unless it comes out of `train`.
bool hold_out(Pool *pool, const DataSettings *settings, HoldOut how, Split *train, Split *val);

// A seeded, stratified subset of up to `count` members.
bool split_sample(Pool *pool, const Split *split, int64_t count, uint64_t seed, Split *sample);
