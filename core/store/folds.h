// A run with `folds` keeps each in a folder of its own. Together they are one checkpoint, of their mean.
#pragma once

#include "core/store/checkpoint.h"

// As checkpoint_open, but it takes such a run's folder too. The config is then that of the whole run.
bool checkpoint_open_model(Pool *pool, Checkpoint *checkpoint, const char *path);

// For an engine whose model has a copy for each fold, or for a checkpoint without folds.
bool checkpoint_load(Engine *engine, const Checkpoint *checkpoint);
