// Which passes an engine is planned for, where a loader gets them, and how each lies in memory.
#pragma once

#include "core/heads/outputs.h"
#include "core/loader/batching.h"
#include "core/optimizer/schedule.h"

typedef struct {
    const Schema *schema; // of the samples as they are loaded
    const Split *split;   // NULL where the caller brings the samples itself
    Batching batching;
    Range steps; // they run on from one epoch into the next
    bool shuffle;
    bool awaits_grants; // the loader reads only the steps that loader_grant allows
    uint64_t seed;
    bool loads_on_demand; // a pass is read when it is wanted, by the threads that then compute it
    int threads;          // those, or the ones that read and prepare cropped samples; 0 counts as 1
    int64_t memory_limit; // which its buffers should be small beside; 0 for none

    // These three are NULL when evaluating. The last is also NULL where it would change nothing.
    const Schedule *schedule;
    const Heads *heads;
    const Augmentation *augmentation;
} LoaderJob;

// For a caller that brings the samples itself. The limit makes each buffer as small as can be: one pass.
static inline LoaderJob job_of_one_pass(const Schema *schema, int samples) {
    return (LoaderJob){.schema = schema,
                       .batching = {.samples = samples, .batch_size = samples, .micro_batch = samples},
                       .memory_limit = 1};
}

static inline bool job_mixes(const LoaderJob *job) {
    return job->augmentation && augmentation_mixes(job->augmentation);
}

// Byte offsets in STORAGE_BATCH, which starts with StepValues. Shorter passes keep the same offsets. Where
// samples are mixed, a pass has one more: the partner of its last.
typedef struct {
    int64_t fields[MOST_FIELDS], lengths, bytes;
    int64_t window_bytes; // of each sample's first input, where that is a part of a whole image; otherwise 0

    // What chance chose, for the ops in core/ops that take it. An offset of 0 is absent.
    int64_t crops, views, mix;
    int64_t edits[MOST_INPUTS], blanks[MOST_INPUTS];
    int64_t fractions[MOST_TARGETS]; // F32 [N, classes], which stand in for the classes of mixed samples
} PassLayout;

PassLayout loader_layout(const LoaderJob *job);
