// The training loop: steps, reports, validation, checkpoints, and the reasons to stop.
#pragma once

#include <stdatomic.h>

#include "core/report/run_log.h"
#include "core/train/plan.h"
#include "core/train/run_folder.h"

typedef enum { STOP_NONE, STOP_COMPLETED, STOP_PAUSED, STOP_INTERRUPTED, STOP_DIVERGED } Stop;

typedef struct {
    Engine *engine; // allocated, with its weights
    const TrainingPlan *plan;
    const RunFolder *folder;
    const char *config_text;
    Progress progress; // zero, or from the checkpoint
    Span stop_after;
    const atomic_int *stop_request; // a Stop, which a signal handler may set
    Sink *display;
} Training;

// Runs from `start` to `done`. Divergence is a failure that still reports `done`.
bool train(const Training *training, Stop *reason);
