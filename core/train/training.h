// All that one run of the training loop is given.
#pragma once

#include "core/store/run_folder.h"
#include "core/train/background.h"
#include "core/train/plan.h"

typedef enum { STOP_NONE, STOP_COMPLETED, STOP_EARLY, STOP_PAUSED, STOP_INTERRUPTED, STOP_DIVERGED } Stop;

// Only the leading rank uses the folder, the display and the background.
typedef struct {
    Engine *engine; // allocated, with its weights
    const TrainingPlan *plan;
    const RunFolder *folder;
    Provenance provenance;
    Progress progress; // zero, or from the checkpoint
    Span stop_after;
    const atomic_int *signal; // the first that asked for a stop; SIGUSR1 only pauses
    Sink *display;
    Background *background; // may be NULL
} Training;
