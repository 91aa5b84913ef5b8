// `folds`: a run for each fold in turn, in the folders fold-1, fold-2, ... of the whole run's.
#pragma once

#include "cmd/run_setup.h"

static inline bool run_has_folds(const Run *run) {
    return run->job.settings.folds.count && !run->job.settings.folds.only;
}

// In place of run_prepare and run_train. The events of each fold's run have its `fold`, and a last `done` is
// the whole run's.
bool folds_train(Run *whole, Sink *display);
