// Runs a checkpoint's weights over a split. The engine adds up its totals, which the caller then takes.
#pragma once

#include <stdatomic.h>

#include "cmd/job.h"

typedef struct {
    Engine *engine; // built, and with its backend
    const Settings *settings;
    const Checkpoint *checkpoint;
    const atomic_int *stop; // once this is set, the evaluation fails; may be NULL
} Evaluation;

// The largest passes that it would try.
LoaderJob evaluation_loading(const Evaluation *evaluation, const Split *split);

bool evaluate_split(const Evaluation *evaluation, const Split *split);

// Each fold of the checkpoint answers the samples that it held out. The data's training files are open.
bool evaluate_out_of_fold(const Evaluation *evaluation, Data *data);
