// Trains with a learning rate that grows step by step until the loss blows up, to see which rates learn.
#pragma once

#include "core/report/event.h"
#include "core/train/plan.h"

enum { RAMP_STEPS = 120 }; // points of the curve, each one optimizer step or several

typedef struct {
    int steps;                                    // taken
    double rates[RAMP_STEPS], losses[RAMP_STEPS]; // the losses are smoothed
    bool diverged, learned;
    double suggestion;
} RateSearch;

// The engine is compiled for the plan and has its weights, which are spoiled. `tick` hears of each step,
// and may be NULL.
bool search_rates(Engine *engine, const TrainingPlan *plan, void (*tick)(double share), RateSearch *search);
