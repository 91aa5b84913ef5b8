// An event file for TensorBoard: the numbers of each progress, validation and epoch event, as scalars.
#pragma once

#include <limits.h>

#include "core/report/event.h"

// A zeroed TensorBoardLog is closed.
typedef struct {
    char path[PATH_MAX];
    int descriptor;
    bool is_open;
    int64_t bytes, earlier_bytes; // of all the run's files, and of those before this one
    int64_t written_step;         // whose epoch or validation a killed run has logged already; or 0
} TensorBoardLog;

// Goes on after `step`, when the log had `kept_bytes`. A running TensorBoard keeps its place in a file, so
// nothing is ever cut: it is told to drop the later points, and a broken record is left behind for a new
// file.
bool tensorboard_open(TensorBoardLog *log, const char *folder, int64_t kept_bytes, int64_t step);
bool tensorboard_append(TensorBoardLog *log, const json_t *fields);
bool tensorboard_sync(const TensorBoardLog *log);
void tensorboard_close(TensorBoardLog *log);
