// What would make a run fit that is refused for memory. Each figure comes from a plan of its own.
#pragma once

#include "core/train/plan.h"

// engine_check_fits, with that advice at the end of its error.
bool training_check_fits(Engine *engine, const TrainingPlan *plan);
