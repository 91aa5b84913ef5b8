// Cutting text into words or characters.
#pragma once

#include "core/base/dictionary.h"
#include "core/config/option.h"
#include "core/data/source.h"

// Raw token numbers are kept in floats, where tables hold them.
enum { MOST_DISTINCT_TOKENS = 1 << 24 };

typedef struct {
    TokenKind tokens;
    int context, vocabulary;
} TextSettings;

// A row of an option table, for the TextSettings at `field` of `type`.
#define TEXT_OPTION(type, field, key, reader) \
#key, reader, offsetof(type, field) + offsetof(TextSettings, key)

// clang-format off
#define TEXT_OPTIONS(type, field)                                                                            \
    {TEXT_OPTION(type, field, tokens, read_choice), "word", "what the text is cut into",                     \
     .choices = token_kinds},                                                                                \
    {TEXT_OPTION(type, field, context, read_int), "128", "the tokens in a window, or in the longest text",   \
     .min = 1, .max = 1 << 20},                                                                              \
    {TEXT_OPTION(type, field, vocabulary, read_int), "30000",                                                \
     "the most frequent tokens are kept, and the rest are <unk>", .min = 2, .max = MOST_DISTINCT_TOKENS}
// clang-format on

// Takes the next token from the UTF-8 at `*at`; false at the end. Any line end is one token: <eos> among
// words, and a newline among characters.
bool token_next(TokenKind kind, const char **at, const char *end, Key *token);

// The token's number in `words`, to which a new one is added; -1 after an error.
int token_number(Pool *pool, Dictionary *words, Key token);
