// What is done to a text's characters before it is split: cleaning, Unicode forms, and lower case.
#pragma once

#include "datasets/tokenizers/buffer.h"
#include "datasets/tokenizers/characters.h"
#include "datasets/tokenizers/part.h"

enum { MOST_NORMALIZER_STEPS = 8 };

typedef struct {
    bool (*steps[MOST_NORMALIZER_STEPS])(Slice text, Buffer *out);
    int count;
    Buffer results[2]; // which the steps take turns in
} Normalizer;

bool normalizer_read(Pool *pool, const json_t *part, Normalizer *normalizer);

// The new `*text` lasts until the next call.
bool normalize(Normalizer *normalizer, Slice *text);
