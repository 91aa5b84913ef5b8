// Trains on data that is still arriving. The run goes in short rounds: between two, the loader is idle, new
// files are taken in, and the steps that their samples allow are granted to it.
#pragma once

#include "core/data/inflow.h"
#include "core/loader/loader.h"
#include "core/ranks/ranks.h"

// Set the first four fields of a zeroed one.
typedef struct {
    Inflow *inflow; // NULL where the data is whole from the start
    Loader *loader;
    Ranks *ranks;
    int64_t granted; // the step at which the round ends

    int64_t round_steps;
    double round_start, waiting_since, noted_at;
} Intake;

static inline bool intake_is_due(const Intake *intake, int64_t step) {
    return intake->inflow && step == intake->granted;
}

// Begins the next round, on all ranks together. Where no step can be granted, it waits a moment for files,
// and may then still be due.
bool intake_begin_round(Intake *intake);

// For how long it has been due in vain.
double intake_waited(const Intake *intake);
