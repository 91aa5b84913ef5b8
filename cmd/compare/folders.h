// The run folders that the operands of `compare` stand for.
#pragma once

#include "core/base/pool.h"

typedef struct {
    const char *path;
    bool is_fold;
    const char *parent; // the folder of folds that it was found in, or NULL
} RunPlace;

typedef struct {
    RunPlace *items;
    int count;
} RunPlaces;

// Adds the run in `path`, or the trials or folds that lie in it. A run that is there already is passed over.
bool run_places_add(Pool *pool, RunPlaces *places, const char *path);
