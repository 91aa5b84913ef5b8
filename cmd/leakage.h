// Notices a run that would validate on samples that its `weights` were trained on.
#pragma once

#include "cmd/job.h"
#include "core/store/checkpoint.h"

// The job's data is open. `weights` has no config unless it is a checkpoint of ours.
void note_leakage(const Job *job, const Checkpoint *weights);
