// What a run says of its best weights once it has trained: their scores on the held-out samples, and where
// they go wrong.
#pragma once

#include "cmd/judge/evaluation.h"

// It must stay where it is.
typedef struct {
    Engine engine;
    Review review;
    Checkpoint checkpoint;
    Totals totals;
} Verdict;

// `path` is the run's best checkpoint, or the folder of all its folds. The job's own engine gives up its
// memory for this. It always needs verdict_close.
bool verdict_reach(Verdict *verdict, Job *job, const char *path, const atomic_int *stop);

// Sections of a page. `caption` says what was scored.
bool verdict_write(FILE *out, const Verdict *verdict, const char *caption);

void verdict_close(Verdict *verdict);
