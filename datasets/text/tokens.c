#include "datasets/text/tokens.h"

#include <string.h>

static size_t character_length(const char *at, const char *end) {
    unsigned char first = (unsigned char)*at;
    return (size_t)min64(first < 0xc0 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4, end - at);
}

// Unicode's spaces, and the byte-order marks of files that were joined.
static bool is_space(const char *at, size_t length) {
    const unsigned char *bytes = (const unsigned char *)at;
    if (length == 1)
        return *bytes <= ' ';
    unsigned code = length == 2   ? (bytes[0] & 0x1fU) << 6 | (bytes[1] & 0x3fU)
                    : length == 3 ? (bytes[0] & 0xfU) << 12 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU)
                                  : 0;
    return code == 0x85 || code == 0xa0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200a) ||
           code == 0x2028 || code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000 ||
           code == 0xfeff;
}

static bool is_line_end(char c) {
    return c == '\n' || c == '\r';
}

static Key constant(const char *text) {
    return (Key){text, strlen(text)};
}

bool token_next(TokenKind kind, const char **at, const char *end, Key *token) {
    enum { LONGEST_WORD = 256 };
    const char *start = *at;
    while (kind == TOKENS_WORD && start < end && !is_line_end(*start) &&
           is_space(start, character_length(start, end)))
        start += character_length(start, end);
    *at = start;
    if (start == end)
        return false;
    *at += character_length(start, end);
    if (is_line_end(*start)) {
        *at += *start == '\r' && *at < end && **at == '\n';
        *token = constant(kind == TOKENS_WORD ? END_OF_LINE : "\n");
        return true;
    }
    while (kind == TOKENS_WORD && *at < end && !is_space(*at, character_length(*at, end)))
        *at += character_length(*at, end);
    *token =
        *at - start > LONGEST_WORD || !*start ? constant(UNKNOWN_TOKEN) : (Key){start, (size_t)(*at - start)};
    return true;
}

int token_number(Pool *pool, Dictionary *words, Key token) {
    int number = dictionary_find(words, token.bytes, token.length);
    if (number >= 0)
        return number;
    bool ok = words->count < MOST_DISTINCT_TOKENS ||
              refuse("the text is past the limit of 16,777,216 different words");
    return ok && dictionary_add(pool, words, token.bytes, token.length) ? words->count - 1 : -1;
}
