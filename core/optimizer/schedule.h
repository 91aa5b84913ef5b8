// The learning rate and momentum as pure functions of the step, so they need no state. Only a plateau
// depends on validation too.
#pragma once

#include "core/config/span.h"
#include "core/optimizer/optimizer.h"

typedef struct {
    enum {
        SCHEDULE_CONSTANT,
        SCHEDULE_STEP,
        SCHEDULE_COSINE,
        SCHEDULE_LINEAR,
        SCHEDULE_ONE_CYCLE,
        SCHEDULE_PLATEAU
    } type;
    Span warmup, every;
    double factor, min_lr;
    int patience;
    struct CycledMomentum {
        bool on;
        double ends[2]; // at the ends of the cycle, and at its peak
    } momentum;
} ScheduleSettings;

extern const Option schedule_options[];

// Doubles, as all of a run's Progress.
typedef struct {
    double best, misses;     // of the monitored metric, and the validations since that or since a drop
    double drops, drop_step; // so far, and the first step after the latest
} Plateau;

typedef struct {
    const OptimizerSettings *optimizer;
    const ScheduleSettings *settings;
    RunLength length;
    double ema;
    int64_t frozen_steps; // before the first layers thaw
    Plateau plateau;      // it may change only while no loader reads on
    struct Ramp {
        double start, growth; // where not zero, the rate only grows, by this factor a step
    } ramp;
} Schedule;

// `step` counts from 0.
double schedule_rate(const Schedule *schedule, int64_t step);

// Enters the validation after `step` steps, as PyTorch's ReduceLROnPlateau does. `gain` is over the best so
// far, and NaN for the first.
void plateau_enter(Schedule *schedule, int64_t step, double value, double gain);

// Fills in the optimizer's part of `values`.
void schedule_step(const Schedule *schedule, int64_t step, StepValues *values);
