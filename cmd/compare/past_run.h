// What a run's folder tells of it, with no data and no device.
#pragma once

#include "cmd/compare/folders.h"
#include "cmd/job.h"

typedef struct {
    RunPlace place;
    Job job; // only read, which gives a config of an earlier release the keys that it lacks
    bool has_checkpoint;
    uint64_t fingerprint;
    int64_t val_samples; // 0 where no checkpoint says
    Event row;           // its item of the `compare` event
} PastRun;

// Set `place` of a zeroed one. The caller frees the row, also after a failure.
bool past_run_read(Pool *pool, const Command *command, PastRun *run);

static inline bool past_run_was_validated(const PastRun *run) {
    return json_object_get(run->row.fields, "best_step") != NULL;
}
