// The closing line of a sweep: which setting to use.
#pragma once

#include "cmd/command.h"

// `trials` is an array of `trial` events. `*best` is the one that it recommends, or NULL where none worked.
const char *sweep_advice(Pool *pool, const json_t *trials, const char *monitor, const json_t **best);
