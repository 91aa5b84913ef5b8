// Where a training step's time goes, op by op.
#pragma once

#include "core/engine/engine.h"

// Runs the pass on a blank batch, and gives each call's time in `seconds[calls]`. Padded sequences
// are all of the longest length. The engine must be allocated, and its weights are spoiled.
bool profile_pass(Engine *engine, const LoaderJob *job, Pass *pass, double *seconds);

// The device's best rate on a large matrix product, in FLOP/s.
bool profile_peak(Backend *backend, double *flops_per_second);
