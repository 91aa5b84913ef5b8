// A run for people to read: a summary, a row for each epoch, and a progress bar.
#pragma once

#include "core/base/text.h"
#include "core/report/event.h"

typedef struct {
    Sink sink;
    bool has_header, validates;
    json_t *metrics; // from the `start` event
    int64_t epochs;
    double row_seconds; // of the latest row
    ShortText interval; // the latest interval's metrics, for the bar
    double first_time, last_time, steps_per_second;
    int64_t first_step, last_step;
} RunTable;

// On a terminal, interval reports go into the bar. Elsewhere they are rows too.
RunTable run_table(FILE *stream);
void run_table_free(RunTable *table);
