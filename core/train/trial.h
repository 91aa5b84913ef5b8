// A short timing of a job on one device, for `device: auto`.
#pragma once

#include "core/train/engine.h"

// Uses a throwaway copy of the model that `like` was built with.
bool trial_step_seconds(const Engine *like, Backend *backend, const LoaderJob *job, double *seconds);
