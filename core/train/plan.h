// How a run divides its data. All but the size of its passes is settled before any device is involved.
#pragma once

#include "core/engine/engine.h"
#include "core/train/settings.h"

// It points into itself, so it must stay where it is.
typedef struct {
    const Settings *settings;
    const Dataset *dataset;
    Schedule schedule;
    const Score *monitored, *watched; // for the best checkpoint, and for early stopping
    LoaderJob train, val;             // `val.split` is NULL where there is none
} TrainingPlan;

// Cuts the dataset into batches for the built engine. Notes say what is left out.
bool training_plan(const Engine *engine, const Settings *settings, const Dataset *dataset,
                   TrainingPlan *plan);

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
