// Splitting a text into words, which no token reaches across.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "datasets/tokenizers/characters.h"
#include "datasets/tokenizers/part.h"

enum { MOST_SPLITS = 4 };

typedef struct {
    pcre2_code *pattern;
    bool drops_gaps; // otherwise what lies between two matches is a word too
} WordSplit;

typedef struct {
    WordSplit splits[MOST_SPLITS];
    int count;
    pcre2_match_data *match;
    bool is_byte_level;
    bool adds_space; // before a text that has none
    bool ends_words; // wherever is_word_end says
} PreTokenizer;

// It needs closing either way.
bool pre_tokenizer_read(const json_t *part, PreTokenizer *pre_tokenizer);
void pre_tokenizer_close(PreTokenizer *pre_tokenizer);

typedef bool WordTaker(void *context, Slice word);

bool pre_tokenize(const PreTokenizer *pre_tokenizer, Slice text, WordTaker *take, void *context);

// Whether every pre-tokenizer that we accept ends a word between these two characters, and splits each side
// as it would without the other.
bool is_word_end(int32_t before, int32_t after);
