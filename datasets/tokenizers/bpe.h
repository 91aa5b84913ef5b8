// Byte-level BPE: a word starts as its bytes, and neighbours merge in the order that training found.
#pragma once

#include "datasets/tokenizers/buffer.h"
#include "datasets/tokenizers/characters.h"
#include "datasets/tokenizers/part.h"
#include "datasets/tokenizers/token_index.h"

typedef struct {
    int32_t byte_ids[256]; // -1 for a byte that is left out
    int32_t unknown;       // or -1
    struct Merge *merges;  // a hash table
    uint64_t merge_mask;
    TokenIndex whole_words; // which skip the merges; empty without ignore_merges
    Buffer symbols, queue;  // of one word
} Bpe;

bool bpe_read(Pool *pool, const json_t *model, Bpe *bpe);
bool bpe_encode(Bpe *bpe, Slice word, Buffer *ids);
