// From the `data` section to a Dataset: sources opened and checked, split, and normalisation fitted.
#pragma once

#include "datasets/dataset/holdout.h"

typedef enum { SPLIT_TRAIN, SPLIT_VAL, SPLIT_TEST, SPLIT_COUNT } SplitName;

extern const char *const split_names[SPLIT_COUNT + 1]; // ends with NULL

// Zero it and set the fields before `dataset`. It always needs data_close.
typedef struct {
    Pool *pool;
    const DataSettings *settings;
    HoldOut hold_out;
    const TargetRequests *targets;
    bool keeps_columns;  // see SourceRequest
    bool embeds_columns; // likewise
    bool shares_weights; // some layers of the model do
    int threads;
    Inheritance inherited; // from the weights that training starts with
    FollowStart follow;
    bool inspects; // reads test data too, and goes past problems in every split without a word

    Dataset dataset;
    Split fitted; // what the codecs are learned from: the training split, or all the folds, which share them
    Source *sources[SPLIT_COUNT];
    Problems problems[SPLIT_COUNT];
} Data;

// Reads all training and validation data once.
bool data_open_for_training(Data *data);

// Only shapes, classes and counts, which are enough to plan a run. It downloads nothing.
bool data_open_shapes(Data *data);

// For a set that is known by name and yet to be downloaded: the schema that a model would get. It has no
// inputs for any other data.
bool data_outline(const Data *data, Schema *schema);

// For a model that was trained with `known`, all that it needs without data. Settings that contradict it are
// refused, but an argument may give photos another size.
bool data_adopt(Data *data, const Schema *known);

// One split, after data_adopt. Returns NULL after an error.
const Split *data_open_split(Data *data, SplitName name);

// What another fold holds out, from 0, once the training files are open. Returns NULL after an error.
const Split *data_fold(Data *data, int fold);

// Whether the open data is what a checkpoint with this fingerprint was trained on.
bool data_matches(const Data *data, uint64_t fingerprint, bool *matches);

void data_close(Data *data);
