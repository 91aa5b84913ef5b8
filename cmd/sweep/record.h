// sweep.json: what a sweep was asked for, and the rows that it has so far, for --resume.
#pragma once

#include "cmd/command.h"

// How a sweep was started, so that its folder is enough to go on with it.
typedef struct {
    const char *directory; // that relative paths start from
    const char *config, **overrides;
    int override_count;
    const char *random; // the value of --random, or NULL
    bool trains;
} SweepCommand;

// What makes two sweeps the same one.
typedef struct {
    const Node *config; // of the first trial whose config can be read
    const char *config_text;
    json_t *planned;      // every trial's settings
    SweepCommand command; // of which only `trains` must agree
} SweepPlan;

bool sweep_record_write(const char *folder, const SweepPlan *plan, const json_t *trials);

// The `trial` events that the folder holds. It refuses those of any other sweep, but --random may go on
// to more draws.
json_t *sweep_record_read(const char *folder, const SweepPlan *plan);

// Its strings go to the pool.
bool sweep_record_command(Pool *pool, const char *folder, SweepCommand *command);

// Whether a sweep has begun in the folder, with a record or without.
bool sweep_has_begun(const char *folder);
