// `check --page`: the first samples of a run's first steps, from the loader and the ops that the run would
// use.
#pragma once

#include "core/train/plan.h"

// The data must have been read.
bool write_sample_page(const char *path, const char *title, const Network *network, const TrainingPlan *plan,
                       Backend *cpu);
