// How a run divides its data, settled before anything is allocated.
#pragma once

#include "core/train/engine.h"

typedef struct {
    Batching train, val;
    Schedule schedule;
} TrainingPlan;

// Cuts the built engine's dataset into batches and compiles their programs. Notes say what is left out.
bool training_plan(Engine *engine, TrainingPlan *plan);

Batching evaluation_batching(const Settings *settings, const Split *split);
