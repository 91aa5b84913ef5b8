// From a config to a model that is ready to train, on one process or on several: what `run`, `sweep` and
// `lr-find` share.
#pragma once

#include "cmd/start.h"
#include "core/train/loop.h"

// Set the first fields of a zeroed one, which must stay where it is. It always needs run_close.
typedef struct {
    Invocation *invocation;
    const char *out; // may be NULL
    bool uses_folder, resumes_if_possible;
    bool keeps_batch_whole; // unless the config asks for micro-batches

    Job job;
    RunFolder folder;
    Start start; // `last` for a resume, or the config's `weights`; only rank 0 opens it
    bool resumes;

    TrainingPlan plan;
    Split background_split;
    Training training;
    RunOutcome outcome;
} Run;

// Reads the config that the first operand names. From here on there may be several ranks.
bool run_read(Run *run);

// The same for a config that is loaded already, or NULL where that failed.
bool run_read_config(Run *run, Node *config);

// Opens data and device, and sets the weights. It writes nothing to the run's folder.
bool run_prepare(Run *run);

// Trains in the run's folder, until the end or a signal.
bool run_train(Run *run, Sink *display);

// Makes SIGUSR1 ask for a pause, which is kept until training has started.
void run_catch_pause(void);

// Returns `ok`, unless this is a rank that failed alone.
bool run_close(Run *run, bool ok);
