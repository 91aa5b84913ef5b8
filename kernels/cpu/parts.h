// Runs the parts of a pass side by side, each from start to end on whichever thread is free.
#pragma once

#include <stdatomic.h>

#include "core/graph/backend.h"

// Zero it. A thread that has claimed a part may read the job until it counts that part as done.
typedef struct {
    const PartList *job;
    const Memory *memory;
    atomic_int unclaimed, done;
    atomic_flag has_failed;
    Error failure; // the first
} PartBoard;

// On OpenMP's threads, and on any that call parts_run_one meanwhile with a number from `threads` on.
bool parts_run(PartBoard *board, const PartList *parts, const Memory *memory, int threads);

// Whether there was one to run. `thread` picks the arena.
bool parts_run_one(PartBoard *board, int thread);
