// From the words of a file to the numbers that the model knows them by.
#pragma once

#include "datasets/text/tokens.h"

// A file's own words, by the numbers that its prepared copy holds.
typedef struct {
    Names words;
    const int32_t *map; // to the vocabulary; NULL until there is one, and where the copy holds its ids
} FileWords;

// Gives `fitted` the inherited vocabulary, or else the most frequent words of `train`, whose source reads the
// file's own numbers until this has set the map.
bool vocabulary_fit(Pool *pool, FileWords *file, const Split *train, const TextSettings *settings,
                    const Schema *inherited, Codec *fitted);

bool vocabulary_adopt(Pool *pool, FileWords *file, const Codec *codec);

// Padding, which is negative, stays as it is.
static inline int32_t file_token(const FileWords *file, int32_t own) {
    return own < 0 || !file->map ? own : file->map[own];
}

bool vocabulary_index(Pool *pool, const Names *vocabulary, Dictionary *index);

// The first `most` tokens of a text or, with `keeps_end`, the last. Returns how many.
int vocabulary_encode(const Dictionary *index, Tokenizer tokenizer, const char *text, int most,
                      bool keeps_end, int32_t *tokens);

// Adds the split's tokens, or the first million or so.
bool count_unknown(const Split *split, int32_t unknown, TokenCount *count);

// Says so where the share is large. `whose` is "the validation" or the like.
void note_unknown(const char *whose, double share, Tokenizer tokenizer);
