// Reads each newer `last` of a run on a thread of its own, and has its weights ready for the next answer.
#pragma once

#include "cmd/job.h"

// The keys that an answer depends on, beside the weights and what was learned from the data.
#define ANSWER_KEYS                                                                                \
    MODEL_KEYS FILE_KEYS "loss outputs data.inputs data.augment data.time data.group data.window " \
                         "data.tokens"

typedef struct Follower Follower;

// The path of the run's `last`, once there is one. It is NULL if standard input ends first, with no question.
bool follower_await(Pool *pool, const char *folder, const char **last);

// `job` was built from `first` and is allocated, but not planned. This folds its model, and has read the
// first weights when it returns.
Follower *follower_start(Job *job, const Checkpoint *first);

// Gives the engine the newest weights that have been read, and says which step they are from. Unless they are
// new to it, that costs one load from memory.
bool follower_update(Follower *follower, int64_t *step);

// Takes NULL too. It comes before job_close.
void follower_stop(Follower *follower);
