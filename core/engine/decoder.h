// Runs a language model on a text that grows, keeping each attention layer's keys and values. A new token
// then takes one step's work and a look at the cache.
#pragma once

#include "core/engine/engine.h"

// A zeroed Decoder is closed. It points into itself, so it must stay where it is.
typedef struct {
    Engine *engine;
    int longest;       // tokens that the cache holds
    Schema schemas[2]; // of a pass with one step, and of one with many
    Feed feed;
    int32_t *cached; // the tokens that the cache has
    int length;
    float *probabilities; // of the token after the latest text
} Decoder;

// Whether the model is causal attention, and otherwise only ops that take each step by itself.
bool decoder_suits(const Network *network);

// Gives the built engine's attention its caches. It comes before the engine is allocated.
bool decoder_prepare(Decoder *decoder, Engine *engine, int longest);

// Compiles the engine, which now has its weights.
bool decoder_open(Decoder *decoder);

// Only the tokens after those that the last text began with are run.
bool decoder_run(Decoder *decoder, const int32_t *tokens, int length);

void decoder_close(Decoder *decoder);
