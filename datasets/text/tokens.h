// Cutting text into words or characters.
#pragma once

#include "core/base/dictionary.h"
#include "core/config/option.h"
#include "core/data/source.h"

// Raw token numbers are kept in floats, where tables hold them.
enum { MOST_DISTINCT_TOKENS = 1 << 24 };

typedef struct {
    Tokenizer tokens;
    int context, vocabulary;
    const Codec *pretrained; // with TOKENS_PRETRAINED, after text_settings_bind
} TextSettings;

OptionReader read_tokenizer; // Tokenizer, from its type alone or from a map
extern const Option token_options[];

// Whether a `data` section does.
bool asks_for_pretrained_tokens(const Node *data);

// Refuses weights that were trained on other tokens. `earlier` may have no tokens.
bool check_same_tokens(const Schema *earlier, Tokenizer tokens);

// Takes a pretrained tokenizer, where the settings ask for one, from the model or its weights. It may be
// NULL.
bool text_settings_bind(TextSettings *settings, const Schema *model);

// Of all that decides a text's tokens.
uint64_t text_settings_hash(const TextSettings *settings);

// A row of an option table, for the TextSettings at `field` of `type`.
#define TEXT_OPTION(type, field, key, reader) \
#key, reader, offsetof(type, field) + offsetof(TextSettings, key)

// clang-format off
#define TEXT_OPTIONS(type, field)                                                                            \
    {TEXT_OPTION(type, field, tokens, read_tokenizer), "word", "what the text is cut into",                  \
     .fields = token_options},                                                                               \
    {TEXT_OPTION(type, field, context, read_int), "128", "the tokens in a window, or in the longest text",   \
     .min = 1, .max = 1 << 20},                                                                              \
    {TEXT_OPTION(type, field, vocabulary, read_int), "30000",                                                \
     "the most frequent tokens are kept, and the rest are <unk>", .min = 2, .max = MOST_DISTINCT_TOKENS}
// clang-format on

enum { LONGEST_WORD = 256 }; // in bytes

typedef struct {
    Key key;
    char lowered[2 * LONGEST_WORD]; // where the key may lie
} Token;

// Takes the next token from the UTF-8 at `*at`; false at the end. Any line end is one token: <eos> among
// words, and a newline among characters.
bool token_next(Tokenizer tokenizer, const char **at, const char *end, Token *token);

// The token's number in `words`, to which a new one is added; -1 after an error.
int token_number(Pool *pool, Dictionary *words, Key token);
