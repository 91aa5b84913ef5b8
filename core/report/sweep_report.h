// A sweep's `trial` events as rows on a terminal, sweep.csv and sweep.html.
#pragma once

#include "core/report/sweep_page.h"

// Both files are replaced whole.
bool sweep_write(const SweepResults *results);

// The means over seeds, as a table that leads with the score whose key is `deciding`.
void sweep_print_means(Sink *sink, const json_t *means, const char *deciding);

// `planned` is the array of every trial's `settings`, which gives the columns their widths.
void sweep_print_row(FILE *out, const json_t *planned, const json_t *trial, bool with_header, bool trains);
