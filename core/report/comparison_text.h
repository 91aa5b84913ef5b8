// A `compare` event on a terminal, and the words that its page shares.
#pragma once

#include "core/report/trial_text.h"

void comparison_print(Sink *sink, const json_t *fields);

// The scores, and then the training loss where a run has no others, and the time.
bool comparison_columns(Pool *pool, const json_t *fields, bool all_scores, Measures *columns);

// A dash where the run lacks it.
const char *comparison_setting(Pool *pool, const json_t *run, const char *key);
ShortText comparison_count(const json_t *run, const char *key);

// "completed", "stopped early" or "unfinished".
const char *comparison_status(const json_t *run);

static inline bool comparison_is_best(const json_t *row) {
    return json_flag_at(row, "best");
}
