// WordPiece: a word becomes the longest token that starts it, then the longest that goes on, and so on.
#pragma once

#include "datasets/tokenizers/buffer.h"
#include "datasets/tokenizers/characters.h"
#include "datasets/tokenizers/part.h"
#include "datasets/tokenizers/token_index.h"

typedef struct {
    TokenIndex starts, continuations; // the second without their prefix
    int64_t longest_token;            // in bytes
    int64_t longest_word;             // in characters
    int32_t unknown;
} WordPiece;

bool wordpiece_read(Pool *pool, const json_t *model, WordPiece *wordpiece);
bool wordpiece_encode(const WordPiece *wordpiece, Slice word, Buffer *ids);
