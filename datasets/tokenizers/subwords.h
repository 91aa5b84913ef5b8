// A pretrained tokenizer at work: a text's added tokens are picked out, and the rest is normalised, split
// into words, and cut by WordPiece or BPE. The ids are those of the `tokenizers` library.
#pragma once

#include "core/data/codec.h"
#include "datasets/tokenizers/added_tokens.h"
#include "datasets/tokenizers/bpe.h"
#include "datasets/tokenizers/decoder.h"
#include "datasets/tokenizers/post_processor.h"
#include "datasets/tokenizers/pre_tokenizer.h"
#include "datasets/tokenizers/wordpiece.h"

// For one thread at a time.
typedef struct Subwords {
    Pool pool;
    Names tokens;    // by id; NULL for an id that has none
    int32_t unknown; // or -1
    int32_t blank;   // stands for a text that has no tokens
    Frame frame;
    TokenDecoder decoder;

    AddedTokens raw, normalized; // by the text that they are looked for in
    Normalizer normalizer;
    PreTokenizer pre_tokenizer;
    WordPiece wordpiece; // unless the pre-tokenizer is byte-level
    Bpe bpe;
    Buffer ids, spaced;
    bool is_inside; // the next text goes on from an earlier one
} Subwords;

// NULL after an error, which names what the files have that we cannot reproduce.
Subwords *subwords_open(const TokenizerFiles *files);

// The same for a model, whose vocabulary must have every id.
Subwords *subwords_open_for(const Codec *codec);

// Takes NULL.
void subwords_close(Subwords *subwords);

// They last until the next call.
typedef struct {
    const int32_t *ids;
    int64_t count;
} TokenIds;

// A text between its special tokens, cut at its end so that all are at most `most`. It has at least one.
bool subwords_encode(Subwords *subwords, Slice text, int most, TokenIds *tokens);

// A part of a text, of which the first has the opening tokens and the last the closing ones. Parts that end
// where subwords_last_cut says give the ids of the whole.
bool subwords_encode_part(Subwords *subwords, Slice part, bool is_first, bool is_last, TokenIds *tokens);

// The last place where a part may end, or else the text's beginning. The text's last character may be cut
// short.
const char *subwords_last_cut(const Subwords *subwords, Slice text);
