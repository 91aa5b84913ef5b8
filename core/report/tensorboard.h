// An event file for TensorBoard: the numbers of each progress, validation and epoch event, as scalars.
#pragma once

#include "core/report/event.h"

// A zeroed TensorBoardLog is closed. `path` is borrowed.
typedef struct {
    const char *path;
    int descriptor;
    int64_t bytes;
} TensorBoardLog;

// Keeps the whole records within the first `kept_bytes` of the file.
bool tensorboard_open(TensorBoardLog *log, const char *path, int64_t kept_bytes);
bool tensorboard_append(TensorBoardLog *log, const json_t *fields);
bool tensorboard_sync(const TensorBoardLog *log);
void tensorboard_close(TensorBoardLog *log);
