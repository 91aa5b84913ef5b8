// `trainer check --profile`.
#pragma once

#include "cmd/command.h"
#include "core/train/plan.h"

// Allocates the compiled engine, times its first training pass, and reports a `profile` event.
bool report_profile(const Invocation *invocation, Engine *engine, const TrainingPlan *plan);
