// `limit`, `val` and `folds`: which of the training files' samples are trained on, and which held out.
#pragma once

#include "datasets/dataset/data_settings.h"

typedef struct {
    uint64_t seed;
    int folds, fold; // how many there are, or 0, and the one that is held out, from 0
} HoldOut;

// Refuses folds of data that cannot be drawn at random, and notes keys that then change nothing. `node` is
// the key that asks for them.
bool hold_out_check(const DataSettings *settings, const Node *node, int folds);

// `val` is left alone unless it comes out of `train`.
bool hold_out(Pool *pool, const DataSettings *settings, HoldOut how, Split *train, Split *val);

// A seeded, stratified subset of up to `count` members.
bool split_sample(Pool *pool, const Split *split, int64_t count, uint64_t seed, Split *sample);
