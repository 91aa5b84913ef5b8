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
    int slot;
    void *raw;      // the outputs as the device has them
    float *answers; // [samples, outputs]: probabilities, or values in the targets' own units
} Predictor;

// Compiles the engine, which has its weights and `predicts`, for passes of this many samples.
bool predictor_open(Predictor *predictor, Engine *engine, int samples);

// `inputs` are floats in the model's shape, not normalised. Fewer than a pass take as long as a whole one.
bool predictor_run(Predictor *predictor, const float *inputs, int samples);

void predictor_close(Predictor *predictor);
