// Writes passes into host memory, one after the other.
#pragma once

#include "core/heads/outputs.h"
#include "core/loader/batching.h"
#include "core/loader/reader.h"
#include "core/optimizer/schedule.h"

// Which passes an engine is planned for, and where a loader gets them.
typedef struct {
    const Schema *schema; // of the samples as they are loaded
    const Split *split;   // NULL where the caller brings the samples itself
    Batching batching;
    Range steps; // they run on from one epoch into the next
    bool shuffle;
    bool awaits_grants; // the loader reads only the steps that loader_grant allows
    uint64_t seed;
    int threads;          // that make variants of samples, where there is more than one
    int64_t memory_limit; // which its buffers should be small beside; 0 for none

    // These three are NULL when evaluating.
    const Schedule *schedule;
    const Heads *heads;
    const Augmentation *augmentation;
} LoaderJob;

static inline PassLayout loader_layout(const LoaderJob *job) {
    return pass_layout(job->schema, &job->batching);
}

typedef struct {
    const LoaderJob *job;
    PassLayout layout;
    Reader reader;
    int64_t step;
    int pass;

    int64_t *records;    // of the pass; only for alternating flips
    int32_t *spare_mask; // only where masks move

    // Each loss is divided by a sum over the whole batch. Where that depends on the targets, and a batch
    // takes several passes or ranks, a second reader goes ahead to find it.
    bool divisors_vary;
    Reader ahead;
    char *ahead_memory; // of one pass; NULL without that reader
    double divisors[MOST_OUTPUTS];
} PassReader;

bool pass_reader_open(Pool *pool, PassReader *reader, const LoaderJob *job);
bool pass_reader_next(PassReader *reader, char *memory);
