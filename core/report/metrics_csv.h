// metrics.csv: one row for each progress and epoch event.
#pragma once

#include "core/report/event.h"

// A zeroed MetricsCsv is closed.
typedef struct {
    const char *path;
    const char *const *columns;
    int descriptor;
    int64_t bytes;
} MetricsCsv;

// Keeps the first `kept_bytes` of the file, which is how a resume drops rows past its checkpoint.
bool metrics_csv_open(MetricsCsv *log, const char *path, bool classifies, int64_t kept_bytes);
bool metrics_csv_append(MetricsCsv *log, const json_t *fields);
bool metrics_csv_sync(const MetricsCsv *log);
void metrics_csv_close(MetricsCsv *log);
