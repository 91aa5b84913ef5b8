#include "datasets/tokenizers/added_tokens.h"

#include <ctype.h>

typedef struct Stripping {
    bool left, right;
} Stripping;

static bool may_end_word(char byte) {
    return (byte & 0x80) || isalnum((uint8_t)byte);
}

// A normalizer may turn any white space into a blank.
static void mark_what_follows_words(AddedTokens *added, Slice content, bool strips_right) {
    bool *marks = added->goes_on_with;
    for (const char *at = content.begin + 1; at < content.end; at++)
        marks[(uint8_t)*at] |= may_end_word(at[-1]);
    if (marks[' '] || (strips_right && may_end_word(content.end[-1])))
        marks[' '] = marks['\t'] = marks['\n'] = marks['\r'] = true;
}

bool added_tokens_add(Pool *pool, AddedTokens *added, const json_t *token, Slice content) {
    const Stripping strips = {part_flag(token, "lstrip", false), part_flag(token, "rstrip", false)};
    const size_t bytes = slice_bytes(content);
    int count = added->index.tokens.count;
    int32_t id = 0;
    if (!part_check_keys(token, " id content special normalized lstrip rstrip ") ||
        !part_read_id(json_object_get(token, "id"), &id) || !part_check_token_length(content.begin, bytes))
        return false;
    if (!bytes || token_index_find(&added->index, content.begin, bytes) >= 0)
        return refuse_part("the added token '%.100s', which is empty or repeated,",
                           part_text(token, "content", ""));
    int64_t *longest = &added->longest[(uint8_t)*content.begin];
    *longest = max64(*longest, (int64_t)bytes);
    mark_what_follows_words(added, content, strips.right);
    return POOL_APPEND(pool, added->strips, count, strips) &&
           token_index_add(pool, &added->index, content.begin, bytes, id);
}

static Slice with_spaces(Slice text, Slice token, Stripping strips) {
    Slice before = {text.begin, token.begin}, after = {token.end, text.end};
    while (strips.left && before.begin < before.end && is_white_space(take_last(&before)))
        token.begin = before.end;
    while (strips.right && after.begin < after.end && is_white_space(take_first(&after)))
        token.end = after.begin;
    return token;
}

// Of those that start at one place, the longest wins.
int32_t added_tokens_find(const AddedTokens *added, Slice text, Slice *found) {
    for (const char *at = text.begin; added->index.tokens.count && at < text.end; at++)
        for (int64_t bytes = min64(added->longest[(uint8_t)*at], text.end - at); bytes > 0; bytes--) {
            const int number = dictionary_find(&added->index.tokens, at, (size_t)bytes);
            if (number >= 0) {
                *found = with_spaces(text, (Slice){at, at + bytes}, added->strips[number]);
                return added->index.ids[number];
            }
        }
    *found = (Slice){text.end, text.end};
    return -1;
}
