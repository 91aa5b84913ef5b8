// Drawing the next token from a language model's probabilities.
#pragma once

#include "core/base/common.h"

// They apply in this order, as in transformers. Tokens that tie with the last one kept are kept too.
typedef struct {
    double temperature; // 0 always takes the likeliest
    double top_k;       // keeps that many of the likeliest; 0 keeps all
    double top_p;       // keeps the fewest whose probabilities add up to this
} Sampling;

// Overwrites the probabilities. `chance` lies in [0, 1). The token `barred`, unless it is -1, is never drawn.
int sample_token(const Sampling *sampling, float *probabilities, int count, int barred, double chance);
