// The training loop: steps, reports, validation, checkpoints, and the reasons to stop.
#pragma once

#include "core/train/background.h"
#include "core/train/plan.h"
#include "core/train/run_folder.h"

typedef enum { STOP_NONE, STOP_COMPLETED, STOP_EARLY, STOP_PAUSED, STOP_INTERRUPTED, STOP_DIVERGED } Stop;

// Only the leading rank uses the folder, the display and the background.
typedef struct {
    Engine *engine; // allocated, with its weights
    const TrainingPlan *plan;
    const RunFolder *folder;
    const char *config_text;
    Progress progress; // zero, or from the checkpoint
    Span stop_after;
    const atomic_int *signal; // the first that asked for a stop; SIGUSR1 only pauses
    Sink *display;
    Background *background; // may be NULL
} Training;

// Runs from `start` to `done`. Divergence is a failure that still reports `done`. `*interrupted_by` is the
// signal that ended the run on any rank, or 0.
bool train(const Training *training, int *interrupted_by);
