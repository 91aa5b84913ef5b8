#include "datasets/tokenizers/wordpiece.h"

#include "core/base/text.h"

bool wordpiece_read(Pool *pool, const json_t *model, WordPiece *wordpiece) {
    const char *prefix = part_text(model, "continuing_subword_prefix", "##"),
               *unknown = part_text(model, "unk_token", "[UNK]"), *token = NULL;
    const json_t *value = NULL, *longest = json_object_get(model, "max_input_chars_per_word");
    *wordpiece = (WordPiece){.longest_word = longest ? json_integer_value(longest) : 100};
    json_object_foreach(json_object_get(model, "vocab"), token, value) {
        const size_t bytes = strlen(token);
        int32_t id = 0;
        if (!part_read_id(value, &id) || !part_check_token_length(token, bytes) ||
            !token_index_add(pool, &wordpiece->starts, token, bytes, id) ||
            (starts_with(token, prefix) &&
             !token_index_add(pool, &wordpiece->continuations, token + strlen(prefix), bytes - strlen(prefix),
                              id)))
            return false;
        wordpiece->longest_token = max64(wordpiece->longest_token, (int64_t)bytes);
    }
    wordpiece->unknown = token_index_find(&wordpiece->starts, unknown, strlen(unknown));
    return part_check_keys(model, " vocab unk_token continuing_subword_prefix max_input_chars_per_word ") &&
           (wordpiece->unknown >= 0 || refuse("the vocabulary lacks its unk_token, %.100s", unknown));
}

static int64_t characters_in(Slice word) {
    int64_t count = 0;
    for (const char *at = word.begin; at < word.end; at++)
        count += !is_continuation(*at);
    return count;
}

// Takes the longest token off the start of `rest`, and returns its id or -1.
static int32_t take_longest(const TokenIndex *index, int64_t longest, Slice *rest) {
    for (int64_t bytes = min64(longest, rest->end - rest->begin); bytes > 0; bytes--) {
        const int32_t id = token_index_find(index, rest->begin, (size_t)bytes);
        if (id >= 0) {
            rest->begin += bytes;
            return id;
        }
    }
    return -1;
}

// A word with any part that is unknown is unknown as a whole.
bool wordpiece_encode(const WordPiece *wordpiece, Slice word, Buffer *ids) {
    const size_t before = ids->bytes;
    if (characters_in(word) > wordpiece->longest_word)
        return buffer_add_id(ids, wordpiece->unknown);
    for (const TokenIndex *index = &wordpiece->starts; word.begin < word.end;
         index = &wordpiece->continuations) {
        const int32_t id = take_longest(index, wordpiece->longest_token, &word);
        if (id < 0) {
            ids->bytes = before;
            return buffer_add_id(ids, wordpiece->unknown);
        }
        if (!buffer_add_id(ids, id))
            return false;
    }
    return true;
}
