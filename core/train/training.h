// All that one run of the training loop is given.
#pragma once

#include "core/store/run_folder.h"
#include "core/train/background.h"
#include "core/train/plan.h"

typedef enum { STOP_NONE, STOP_COMPLETED, STOP_EARLY, STOP_PAUSED, STOP_INTERRUPTED, STOP_DIVERGED } Stop;

static const char *const stop_names[] = {NULL,     "completed",   "early_stop",
                                         "paused", "interrupted", "diverged"};

// Whether the run has trained all that it ever will.
static inline bool stop_is_end(Stop reason) {
    return reason == STOP_COMPLETED || reason == STOP_EARLY;
}

// Writes sections on the best checkpoint for the run's page, once training has ended. The engine is of no
// more use afterwards.
typedef struct {
    bool (*write)(void *context, FILE *out, const char *caption); // NULL for none
    void *context;
} Reviewer;

// Only the leading rank uses the folder, the display, the background and the reviewer.
typedef struct {
    Engine *engine; // allocated, with its weights
    TrainingPlan *plan;
    const RunFolder *folder;
    Provenance provenance;
    Progress progress; // zero, or from the checkpoint
    Span stop_after;
    const atomic_int *signal; // the first that asked for a stop; SIGUSR1 only pauses
    Sink *display;
    Background *background; // may be NULL
    Reviewer reviewer;
} Training;
