// The training loop: steps, reports, validation, checkpoints, and the reasons to stop.
#pragma once

#include "core/train/training.h"

// Runs from `start` to `done`. Divergence is a failure that still reports `done`. `*interrupted_by` is the
// signal that ended the run on any rank, or 0.
bool train(const Training *training, int *interrupted_by);
