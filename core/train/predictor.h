// Runs a trained model on samples that the caller has in hand, with no loader thread to wait for.
#pragma once

#include "core/train/engine.h"

// A zeroed Predictor is closed. It points into itself, so it must stay where it is.
typedef struct {
    Engine *engine;
    Source source; // only describes the samples
    Split split;
    PassLayout layout;
    Feed feed;
    int64_t answer_values; // for each sample
    void *raw;             // the outputs as the device has them

    // [samples, outputs]: probabilities, or values in the targets' own units. Those of a language model are
    // for the token after the last, and those of a mask are [samples, H, W, classes].
    float *answers;
} Predictor;

// Compiles the engine, which has its weights and `predicts`, for passes of this many samples.
bool predictor_open(Predictor *predictor, Engine *engine, int samples);

// `inputs` are floats in the model's shape, not normalised, or tokens padded with -1. Fewer than a pass take
// as long as a whole one.
bool predictor_run(Predictor *predictor, const void *inputs, int samples);

void predictor_close(Predictor *predictor);
