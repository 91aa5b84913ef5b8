// sweep.json: what a sweep was asked for, and the rows that it has so far, for --resume.
#pragma once

#include "cmd/command.h"

// What makes two sweeps the same one.
typedef struct {
    const Node *config; // of the first trial whose config can be read
    const char *config_text;
    json_t *planned; // every trial's settings
    bool trains;
} SweepPlan;

bool sweep_record_write(const char *folder, const SweepPlan *plan, const json_t *trials);

// The `trial` events that the folder holds. It refuses those of any other sweep.
json_t *sweep_record_read(const char *folder, const SweepPlan *plan);

// Whether a sweep has begun in the folder, with a record or without.
bool sweep_has_begun(const char *folder);
