// The samples that `eval` and `predict --split` go through.
#pragma once

#include "cmd/job.h"

// The overrides that decide which samples are held out, and those that say how they are read.
#define SPLIT_KEYS "seed data.seed data.group data.val data.limit data.on_error "
#define SAMPLE_KEYS                                                                                        \
    "data.weight data.inputs data.label_separator data.path data.labels data.masks data.test data.source " \
    "data.label data.target data.text data.ignore data.stride data.time data.horizon data.stateful "       \
    "data.context data.size data.channels data.window data.tokens data.augment data.mask_classes "         \
    "data.unlisted data.boxes data.list data.names data.format data.file "

typedef struct {
    SplitName name;
    const Split *split;
    bool is_out_of_fold; // it has the samples of all folds, and each is for the fold that held it out
} ChosenSplit;

// The split that was `asked` for, which may be NULL, or all of the data that a second operand names. It comes
// after trained_open, and before the model is built.
bool split_choose(ChosenSplit *chosen, Job *job, const Checkpoint *checkpoint, const Invocation *invocation,
                  const char *asked);
