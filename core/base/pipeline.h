// A ring of slots that threads fill one at a time and then work on side by side, and whose results one thread
// takes in order. Its threads end with it, so unlike OpenMP's they leave nothing that could hang a fork.
#pragma once

#include "core/base/common.h"

typedef struct {
    void *context;
    int slots, threads;                    // the taker counts as thread 0, and helps whenever it would wait
    bool (*fill)(void *context, int slot); // says whether more will follow
    void (*work)(void *context, int slot, int thread); // may be NULL
} PipelineJob;

typedef struct Pipeline Pipeline;

// It makes do with the threads that it can get. NULL where there is no memory, which sets no error.
Pipeline *pipeline_start(const PipelineJob *job);

// Gives back the slot that was taken before, and waits for the next. None may be taken after the last.
int pipeline_take(Pipeline *pipeline);

// Waits for the work in hand. `pipeline` may be NULL.
void pipeline_stop(Pipeline *pipeline);
