// A codec is what was learned from the training data about one field: how a user's values become the model's
// numbers, and back. A checkpoint keeps it, so that other data is treated the same.
#pragma once

#include "core/base/json.h"
#include "core/base/text.h"

enum { MOST_CLASSES = 100000, LONGEST_NAME = 3072 }; // of a class or a category, in bytes

enum { MOST_CONFUSED_CLASSES = 1000 }; // that get a confusion matrix

typedef struct {
    int count; // 0 leaves values as they are
    float *mean, *std;
} Normalisation;

typedef enum { TOKENS_WORD, TOKENS_CHAR, TOKENS_PRETRAINED } TokenKind;

// How a text is cut into tokens.
typedef struct {
    TokenKind kind;
    bool lowercase;
    bool punctuation; // each mark or symbol is a word of its own
} Tokenizer;

static inline bool tokenizers_equal(Tokenizer a, Tokenizer b) {
    return a.kind == b.kind && a.lowercase == b.lowercase && a.punctuation == b.punctuation;
}

// As a config gives it.
ShortText format_tokenizer(Tokenizer tokenizer);

extern const char *const token_kinds[]; // as in the config

// A pretrained tokenizer, as the JSON texts of two files that transformers loads.
typedef struct {
    const char *definition; // tokenizer.json
    const char *config;     // tokenizer_config.json
} TokenizerFiles;

typedef struct {
    int64_t all, unknown;
} TokenCount;

static inline double unknown_share(TokenCount count) {
    return (double)count.unknown / (double)max64(count.all, 1);
}

#define UNKNOWN_TOKEN "<unk>" // the first of any vocabulary but a pretrained one
#define END_OF_LINE "<eos>"

typedef enum { CODEC_NORMALISER, CODEC_CATEGORIES, CODEC_TOKENIZER } CodecKind;

// How the training masks were stored.
typedef struct {
    int bits;      // 0 for other targets, and for the masks of release 0.1.0
    Names palette; // the colour of each index, or an empty name; none unless they had one palette
} MaskForm;

typedef struct {
    CodecKind kind;
    Names names;         // the classes, the vocabulary, or the columns that a normaliser's targets came from
    Normalisation scale; // a normaliser's
    float *
        means; // of the training targets: of each number, or the share with each class; may be NULL for those
    MaskForm mask;
    bool all_formats; // of photos were read, also those that release 0.1.0 left out
    Tokenizer tokens;
    TokenizerFiles files; // with TOKENS_PRETRAINED
    int32_t unknown;      // the token for what the vocabulary lacks; -1 where it needs none
    double unknown_share, val_unknown_share; // of the training's tokens, and the validation's; not kept
    double rare_share;                       // of the training's tokens, those that come only once; not kept
} Codec;

// Means of 0 and deviations of 1.
bool normalisation_allocate(Pool *pool, int count, Normalisation *normalisation);

json_t *names_to_json(const Names *names);
bool names_from_json(Pool *pool, const json_t *from, Names *to);

// Each adds its keys to `object`, which it takes over. An input's keys and a target's differ, so that one
// object can hold both.
json_t *codec_save_input(const Codec *codec, bool predicts_next, json_t *object);
json_t *codec_save_target(const Codec *codec, json_t *object);

bool codec_load_input(Pool *pool, const json_t *object, Codec *codec, bool *predicts_next);
bool codec_load_target(Pool *pool, const json_t *object, Codec *codec);

// The error for a checkpoint whose record of any of this cannot be used.
bool refuse_malformed_record(void);
