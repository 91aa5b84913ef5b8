// The learning rate and momentum as pure functions of the step, so they need no state.
#pragma once

#include "core/config/span.h"
#include "core/optimizer/optimizer.h"

typedef struct {
    enum { SCHEDULE_CONSTANT, SCHEDULE_STEP, SCHEDULE_COSINE, SCHEDULE_LINEAR, SCHEDULE_ONE_CYCLE } type;
    Span warmup, every;
    double factor, min_lr;
    struct CycledMomentum {
        bool on;
        double ends[2]; // at the ends of the cycle, and at its peak
    } momentum;
} ScheduleSettings;

extern const Option schedule_options[];

typedef struct {
    const OptimizerSettings *optimizer;
    const ScheduleSettings *settings;
    RunLength length;
    double ema;
    int64_t frozen_steps; // before the first layers thaw
    struct Ramp {
        double start, growth; // where not zero, the rate only grows, by this factor a step
    } ramp;
} Schedule;

// `step` counts from 0.
double schedule_rate(const Schedule *schedule, int64_t step);

// Fills in the optimizer's part of `values`.
void schedule_step(const Schedule *schedule, int64_t step, StepValues *values);
