// metrics.csv: one row for each progress, validation and epoch event.
#pragma once

#include "core/report/history.h"

// Set the first four fields of a zeroed one, which borrows them.
typedef struct {
    Pool *pool;
    const char *path;
    const char *const *columns; // a file that is there already goes on with those of its header
    int column_count;

    int descriptor;
    bool is_open;
    int64_t bytes;
} MetricsCsv;

// Keeps the first `kept_bytes` of the file, which is how a resume drops rows past its checkpoint.
// The rows that stay go to `history`.
bool metrics_csv_open(MetricsCsv *log, int64_t kept_bytes, History *history);
bool metrics_csv_append(MetricsCsv *log, const json_t *fields);
bool metrics_csv_sync(const MetricsCsv *log);
void metrics_csv_close(MetricsCsv *log);

// Shows each row of a file as an event, in which every number is a real.
bool metrics_csv_replay(const char *path, Sink *sink);
