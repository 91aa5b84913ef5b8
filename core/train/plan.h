// How a run divides its data, settled before any device is involved.
#pragma once

#include "core/train/engine.h"

// It points into itself, so it must stay where it is.
typedef struct {
    Schedule schedule;
    LoaderJob train, val; // `val.split` is NULL where there is none
} TrainingPlan;

// Cuts the built engine's dataset into batches. Notes say what is left out.
bool training_plan(const Engine *engine, TrainingPlan *plan);

// Compiles the plan's passes for the engine's device.
bool training_compile(Engine *engine, const TrainingPlan *plan);

// Goes over the split again and again, in order.
LoaderJob evaluation_job(const Settings *settings, const Split *split);
