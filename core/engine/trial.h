// Short timings of a job, for `device: auto` and `sweep`.
#pragma once

#include "core/engine/engine.h"

// The job without an end, and without its short last batch.
LoaderJob endless_full_batches(const LoaderJob *job);

// Runs full batches for about `seconds` after a warm-up. The engine is planned for the job and allocated, and
// its weights are spoiled.
bool trial_rate(Engine *engine, const LoaderJob *job, double seconds, double *samples_per_second);

// The same in a moment, on a throwaway copy of the model that `like` was built with.
bool trial_on_device(const Engine *like, Backend *backend, const LoaderJob *job, double *samples_per_second);
