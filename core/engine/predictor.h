// Runs a trained model on samples that the caller has in hand, with no loader thread to wait for.
#pragma once

#include "core/engine/engine.h"

// One of the model's outputs, for the samples of the latest run.
typedef struct {
    Shape shape;   // of a batch of one. Padded sequences have the time of that run
    float *values; // [samples, ...]
} Answers;

// A zeroed Predictor is closed. It points into itself, so it must stay where it is.
typedef struct {
    Engine *engine;
    Schema schema; // the inputs, as floats or tokens
    int capacity;
    bool decodes; // the answers are probabilities, or numbers in the targets' own units
    bool shrinks; // may be set once it is open: a few samples get a smaller pass, compiled when first needed
    PassLayout layout; // of the latest run
    Feed feed;

    // A language model's head answers only for the token after the last.
    Answers answers[MOST_OUTPUTS];
} Predictor;

// Compiles the engine, which has its weights and `predicts`, for passes of this many samples.
bool predictor_open(Predictor *predictor, Engine *engine, int capacity, bool decodes);

// A record is one sample's inputs, one after the other: floats in the model's shape, not normalised, or
// tokens padded with -1. Unless it `shrinks`, fewer than a pass take as long as a whole one.
bool predictor_run(Predictor *predictor, const void *records, int samples);

// Of one sample's answer, for an output of the model or of a pass.
Shape predictor_answer_shape(const Predictor *predictor, const Tensor *output);

// The steps of a sample's text in the latest run, or 0 where no input is text.
int predictor_length(const Predictor *predictor, int sample);

void predictor_close(Predictor *predictor);
