// The training loop: steps, reports, validation, checkpoints, and the reasons to stop.
#pragma once

#include "core/train/training.h"

typedef struct {
    Stop reason;
    int interrupted_by; // the signal that ended the run on any rank, or 0
} RunOutcome;

// Runs from `start` to `done`. Divergence is a failure that still reports `done`.
bool train(const Training *training, RunOutcome *outcome);
