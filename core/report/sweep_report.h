// A sweep's `trial` events as rows on a terminal, sweep.csv and sweep.html.
#pragma once

#include "core/report/event.h"

// `trials` is an array of the events so far. `advice` may be NULL. Both files are replaced whole.
bool sweep_write(const char *folder, const char *name, const json_t *trials, const char *advice);

// `planned` is the array of every trial's `settings`, which gives the columns their widths.
void sweep_print_row(FILE *out, const json_t *planned, const json_t *trial, bool with_header, bool trains);
