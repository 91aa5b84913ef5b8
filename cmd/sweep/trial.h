// One trial of a sweep, in a process of its own, so that nothing it does can end the sweep.
#pragma once

#include "cmd/command.h"

// `trial` holds the trial's overrides. With a `folder` it is a whole run there, and otherwise a short timing.
// Adds what was measured to `event`. `*interrupted_by` is the signal that asked for the sweep to stop, or 0.
bool sweep_run_trial(const Invocation *trial, const char *folder, const char *label, Event *event,
                     int *interrupted_by);
