// Everything that a run's folder records of events: metrics.csv, TensorBoard's file and report.html.
// One thread at a time may use a log.
#pragma once

#include "core/base/folder_claim.h"
#include "core/report/history.h"

// Kept in the checkpoint; a resume drops what the logs hold past them. Zeros start afresh.
typedef struct {
    double metrics_bytes, tensorboard_bytes;
} LogMarks;

typedef struct RunLog RunLog;

// All that it points to must outlive the log.
typedef struct {
    const char *folder, *config_text;
    const FolderClaim *claim;   // may be NULL
    const char *const *columns; // of metrics.csv
    int column_count;
    json_t *metrics; // see metrics.h; the log takes it over. NULL where memory ran out
    LogMarks kept;
    int64_t step; // that the run goes on from
} RunLogSetting;

RunLog *run_log_open(const RunLogSetting *setting);

// Takes every event: start, progress, validation, epoch and done. A page that cannot be written is a note,
// not a failure.
bool run_log_add(RunLog *log, const json_t *fields);

// Copies the markup of the page's sections on the best checkpoint, which is from this step. Give them before
// that validation's event, so that the page shows both together.
bool run_log_best(RunLog *log, const char *sections, int64_t step);

const History *run_log_history(const RunLog *log);

// Whether the page that a resume found shows the run as ended at this step, and nothing has happened since.
bool run_log_had_ended(const RunLog *log, int64_t step);

// Puts the logs on the disk, and says how far they reach.
bool run_log_sync(RunLog *log, LogMarks *marks);

// Takes NULL too, and leaves the thread's error alone. Without a `done`, the page says that the run failed.
void run_log_close(RunLog *log);
