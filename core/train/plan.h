// How a run divides its data. All but the size of its passes is settled before any device is involved.
#pragma once

#include "core/train/engine.h"

// It points into itself, so it must stay where it is.
typedef struct {
    Schedule schedule;
    LoaderJob train, val; // `val.split` is NULL where there is none
} TrainingPlan;

// Cuts the built engine's dataset into batches. Notes say what is left out.
bool training_plan(const Engine *engine, TrainingPlan *plan);

// Compiles the plan's passes for the engine's device. With `may_split`, a micro_batch of auto becomes the
// most that fit, or `earlier` if that is not 0 and fits.
bool training_compile(Engine *engine, TrainingPlan *plan, bool may_split, int earlier);

// engine_tune, for a compiled plan.
bool training_tune(Engine *engine, TrainingPlan *plan, const char *earlier);

// Goes over the split again and again, in order, with each rank taking up to `samples` at a time.
LoaderJob evaluation_job(const Split *split, int samples, const Ranks *ranks);

// For a whole split that is streamed, keeps the number of streams that training has. Without this, each
// window starts from a blank state.
void evaluation_follow_streams(LoaderJob *job, int streams);
