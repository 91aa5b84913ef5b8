// From tokens to ids, which need not be in order or without gaps.
#pragma once

#include "core/base/dictionary.h"

// A zeroed one is empty.
typedef struct {
    Dictionary tokens;
    int32_t *ids; // by a token's number in `tokens`
} TokenIndex;

// The token's id, or -1.
static inline int32_t token_index_find(const TokenIndex *index, const char *token, size_t bytes) {
    const int number = dictionary_find(&index->tokens, token, bytes);
    return number < 0 ? -1 : index->ids[number];
}

// The token must be new.
static inline bool token_index_add(Pool *pool, TokenIndex *index, const char *token, size_t bytes,
                                   int32_t id) {
    int count = index->tokens.count;
    return POOL_APPEND(pool, index->ids, count, id) && dictionary_add(pool, &index->tokens, token, bytes);
}
