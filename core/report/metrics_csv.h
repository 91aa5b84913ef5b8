// metrics.csv: one row for each progress, validation and epoch event.
#pragma once

#include "core/report/history.h"

// A zeroed MetricsCsv is closed. `path` is borrowed.
typedef struct {
    const char *path;
    const char *const *columns;
    int column_count, descriptor;
    int64_t bytes;
} MetricsCsv;

// Keeps the first `kept_bytes` of the file, which is how a resume drops rows past its checkpoint.
// The rows that stay go to `history`, whose `classifies` picks the columns.
bool metrics_csv_open(MetricsCsv *log, const char *path, int64_t kept_bytes, History *history);
bool metrics_csv_append(MetricsCsv *log, const json_t *fields);
bool metrics_csv_sync(const MetricsCsv *log);
void metrics_csv_close(MetricsCsv *log);
