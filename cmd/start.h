// The `weights` that a config starts from: a checkpoint, any safetensors file, or a pretrained model.
#pragma once

#include "cmd/job.h"
#include "core/families/import.h"

// A zeroed Start is closed.
typedef struct {
    Checkpoint
        checkpoint; // for a pretrained model under `model: auto` it has no file, only what the files say
    StoredModel pretrained; // and this has them
} Start;

// Sets what the job's data inherits too. Where the weights would need a download that is not allowed, a note
// says so.
bool start_open(Start *start, Job *job, bool may_download);
void start_close(Start *start);

// Compares the weights with the built model.
bool start_check(const Start *start, const Job *job);

// Gives the allocated model its first values, also where the config has no `weights`.
bool start_load(const Start *start, Job *job);
