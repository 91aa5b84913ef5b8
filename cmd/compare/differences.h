// The settings in which some runs differ.
#pragma once

#include "cmd/compare/past_run.h"

// Gives each run's row the `settings` that it has of those, and returns the array of their keys, in the form
// that overrides take. The keys that every run has come first, and those that change no result last.
json_t *differences_find(Pool *pool, PastRun *runs, int count);
