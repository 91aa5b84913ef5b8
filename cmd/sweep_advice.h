// The closing line of a sweep: which setting to use.
#pragma once

#include "cmd/command.h"
#include "core/train/settings.h"

// `trials` is an array of `trial` events. `*best` is the one that it recommends, or NULL where none worked.
const char *sweep_advice(Pool *pool, const json_t *trials, Monitor which, const json_t **best);
