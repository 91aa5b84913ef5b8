// One trial of a sweep, in a process of its own, so that nothing it does can end the sweep.
#pragma once

#include "cmd/command.h"

// `trial` holds the trial's overrides. With a `folder` it is a whole run there, which goes on from its last
// checkpoint if it has one, and otherwise a short timing. Adds what was measured to `event`.
bool sweep_run_trial(const Invocation *trial, const char *folder, const char *label, Event *event);

// Whether a signal stopped its run before the end.
bool trial_was_stopped(const json_t *trial);

// Makes SIGUSR1 ask for a pause.
void sweep_catch_pause(void);

// The signal that asked for the sweep to stop, or 0.
int sweep_signal(void);
