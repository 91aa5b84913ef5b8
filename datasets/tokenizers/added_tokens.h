// Tokens such as [MASK] and <|endoftext|>, which are picked out of a text before it is split.
#pragma once

#include "datasets/tokenizers/normalizer.h"
#include "datasets/tokenizers/token_index.h"

// A zeroed one is empty.
typedef struct {
    TokenIndex index;
    struct Stripping *strips; // by a token's number in the index
    int64_t longest[256];     // of the tokens that start with each byte
    bool goes_on_with[256];   // some token, with the space that it strips, has this byte after a word
} AddedTokens;

// `token` is an item of `added_tokens`, and `content` what stands for it in a text.
bool added_tokens_add(Pool *pool, AddedTokens *added, const json_t *token, Slice content);

// The id of the first token in the text, or -1. `*found` is where it lies, or else empty and at the end.
int32_t added_tokens_find(const AddedTokens *added, Slice text, Slice *found);
