// The passes that one rank makes in a step.
#pragma once

#include "core/engine/pass.h"
#include "core/loader/pass_reader.h"

typedef struct {
    int samples, passes;
    int idle_passes; // before those, in which it only joins the exchanges of ranks that have more
    bool frozen;
    int shared_batch;
} StepPasses;

static inline StepPasses step_passes(const LoaderJob *job, Shards shards, int64_t step) {
    const Batching *batching = &job->batching;
    const int batch = batching_samples(batching, step);
    const Range own = batching_share(batching, batch, batching->rank);
    StepPasses passes = {.samples = (int)(own.end - own.begin)};
    passes.passes = batching_passes(batching, passes.samples);
    passes.frozen = job->schedule && step < job->schedule->frozen_steps;
    passes.shared_batch = batching->ranks > 1 ? batch : 0;
    // Rank 0 has the most passes, and here each of them may exchange.
    if (shards.mode == SHARD_ALL || (shards.mode && !job->schedule))
        passes.idle_passes =
            batching_passes(batching, (int)batching_share(batching, batch, 0).end) - passes.passes;
    return passes;
}

// The idle ones have negative indices.
static inline PassKind step_pass_kind(const LoaderJob *job, StepPasses step, int index) {
    const Range part = index < 0 ? (Range){0} : even_share(step.samples, step.passes, index);
    const bool training = job->schedule != NULL, updates = training && index == step.passes - 1;
    return (PassKind){.schema = job->schema,
                      .samples = (int)(part.end - part.begin),
                      .training = training,
                      .accumulates = training && index > -step.idle_passes,
                      .updates = updates,
                      .frozen = step.frozen,
                      .shared_batch = updates ? step.shared_batch : 0};
}
