// Where a run stands. The step fixes the data position, the schedule and every random draw.
#pragma once

#include "core/graph/backend.h"
#include "core/heads/scores.h"
#include "core/optimizer/schedule.h"
#include "core/report/run_log.h"

// Training over some stretch of steps.
typedef struct {
    Sums sums;
    double seconds, data_wait;
} Period;

// Seconds that went to something other than computing steps.
typedef struct {
    double data_wait, validation, saving, communication;
} TimeSpent;

// All fields are doubles, so that one table can save them.
typedef struct {
    double step, seconds;
    double planned_steps, val_samples; // for those who have only the folder
    TimeSpent spent;
    double validated_step;  // of the latest full validation
    double best, best_step; // of the monitored metric; `best_step` is 0 before the first validation
    double watched, misses; // early stopping's best value, and the validations since
    Plateau plateau;
    LogMarks logs;
    double threads, gpu, micro_batch, ranks; // what `auto` should choose again; a `gpu` of -1 is the CPU
    double precision;                        // 1 + the one that was asked for, or that `auto` came to
    double scaler[SCALER_COUNT];             // zeros unless the loss is scaled
    struct {
        double arrived, latest;
    } follow;               // those of the Inflow
    Period epoch, interval; // since the last epoch, and since the last report of either kind
} Progress;

static inline Precision progress_precision(const Progress *progress) {
    return (Precision)((int)progress->precision - 1);
}
