#include "datasets/tokenizers/subwords.h"

#include <stdlib.h>

#include "core/base/encoding.h"
#include "core/base/json.h"

// Older files do not name their model's type.
static bool read_model(Subwords *own, const json_t *root) {
    const json_t *model = json_object_get(root, "model");
    const char *type = part_text(model, "type",
                                 json_object_get(model, "merges")                     ? "BPE"
                                 : json_object_get(model, "max_input_chars_per_word") ? "WordPiece"
                                 : json_is_array(json_object_get(model, "vocab"))     ? "Unigram"
                                                                                      : "WordLevel");
    const bool is_bpe = strcmp(type, "BPE") == 0;
    if (!is_bpe && strcmp(type, "WordPiece") != 0)
        return refuse_part("the model %.100s", type);
    if (part_flag(model, "byte_fallback", false))
        return refuse_part("%s, as SentencePiece has it,", "BPE with byte_fallback");
    if (!pre_tokenizer_read(json_object_get(root, "pre_tokenizer"), &own->pre_tokenizer))
        return false;
    if (is_bpe != own->pre_tokenizer.is_byte_level)
        return refuse_part("%s %s the pre_tokenizer ByteLevel", type, is_bpe ? "without" : "with");
    if (!own->pre_tokenizer.ends_words)
        return refuse_part("%s on a text that is not split into words", type);
    if (!(is_bpe ? bpe_read(&own->pool, model, &own->bpe)
                 : wordpiece_read(&own->pool, model, &own->wordpiece)))
        return false;
    own->unknown = is_bpe ? own->bpe.unknown : own->wordpiece.unknown;
    return true;
}

static bool name_id(Subwords *own, json_int_t id, Slice token) {
    Names *tokens = &own->tokens;
    while (tokens->count <= id)
        if (!POOL_APPEND(&own->pool, tokens->names, tokens->count, NULL))
            return false;
    tokens->names[id] = pool_format(&own->pool, "%.*s", (int)slice_bytes(token), token.begin);
    return tokens->names[id] != NULL;
}

static bool list_tokens(Subwords *own, json_t *vocabulary) {
    const char *token = NULL;
    const json_t *id = NULL;
    json_object_foreach(vocabulary, token, id) {
        if (!name_id(own, json_integer_value(id), slice_of(token)))
            return false;
    }
    return true;
}

// The library gives a token that the vocabulary lacks the next id, whatever the file says.
static bool read_added_tokens(Subwords *own, const json_t *added, const json_t *vocabulary) {
    json_int_t next = (json_int_t)json_object_size(vocabulary);
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        const char *text = part_text(token, "content", "");
        const json_t *known = json_object_get(vocabulary, text);
        const json_int_t id = known ? json_integer_value(known) : next;
        const bool is_normalized = part_flag(token, "normalized", true);
        Slice content = slice_of(text);
        next = max64(next, id + 1);
        if (json_integer_at(token, "id") != id)
            return refuse("the added token '%.100s' should have the id %lld", text, id);
        if ((is_normalized && !normalize(&own->normalizer, &content)) ||
            !added_tokens_add(&own->pool, is_normalized ? &own->normalized : &own->raw, token, content) ||
            !name_id(own, id, content))
            return false;
    }
    return true;
}

static bool check_ids(const Subwords *own) {
    for (const FrameSide **side = (const FrameSide *[]){&own->frame.opening, &own->frame.closing, NULL};
         *side; side++)
        for (int i = 0; i < (*side)->count; i++)
            if ((*side)->ids[i] >= own->tokens.count)
                return refuse("the post_processor adds the id %d, which no token has", (*side)->ids[i]);
    return own->tokens.count > 1 || refuse("the vocabulary has no two tokens");
}

static int32_t find_blank(const Subwords *own, const json_t *config) {
    const char *token = part_text(config, "bos_token", part_text(config, "eos_token", ""));
    for (int32_t id = 0; id < own->tokens.count; id++)
        if (own->tokens.names[id] && strcmp(own->tokens.names[id], token) == 0)
            return id;
    return (int32_t)max64(own->unknown, 0);
}

// As in transformers, the file's own truncation and padding count for nothing.
static bool read_definition(Subwords *own, const json_t *root) {
    const json_t *added = json_object_get(root, "added_tokens");
    json_t *vocabulary = json_object_get(json_object_get(root, "model"), "vocab");
    return read_model(own, root) &&
           normalizer_read(&own->pool, json_object_get(root, "normalizer"), &own->normalizer) &&
           list_tokens(own, vocabulary) && read_added_tokens(own, added, vocabulary) &&
           post_processor_read(json_object_get(root, "post_processor"), &own->frame) &&
           token_decoder_read(&own->pool, json_object_get(root, "decoder"), &own->decoder) && check_ids(own);
}

Subwords *subwords_open(const TokenizerFiles *files) {
    Subwords *own = calloc(1, sizeof *own);
    if (!own) {
        fail("out of memory");
        return NULL;
    }
    own->ids.pool = own->spaced.pool = &own->pool;
    json_t *root = json_parse(files->definition, strlen(files->definition), 0),
           *config = root ? json_parse(files->config, strlen(files->config), 0) : NULL;
    const bool ok = config && read_definition(own, root);
    own->blank = find_blank(own, config);
    json_decref(root);
    json_decref(config);
    if (ok)
        return own;
    subwords_close(own);
    return NULL;
}

Subwords *subwords_open_for(const Codec *codec) {
    Subwords *own = subwords_open(&codec->files);
    if (!own || own->tokens.count <= codec->names.count)
        return own;
    subwords_close(own);
    refuse("the checkpoint's tokenizer has more tokens than its vocabulary");
    return NULL;
}

void subwords_close(Subwords *subwords) {
    if (!subwords)
        return;
    pre_tokenizer_close(&subwords->pre_tokenizer);
    pool_free(&subwords->pool);
    free(subwords);
}

static bool encode_word(void *context, Slice word) {
    Subwords *own = context;
    return own->pre_tokenizer.is_byte_level ? bpe_encode(&own->bpe, word, &own->ids)
                                            : wordpiece_encode(&own->wordpiece, word, &own->ids);
}

static bool encode_words(Subwords *own, Slice text) {
    if (own->pre_tokenizer.adds_space && !own->is_inside && *text.begin != ' ') {
        own->spaced.bytes = 0;
        if (!buffer_add(&own->spaced, " ", 1) || !buffer_add(&own->spaced, text.begin, slice_bytes(text)))
            return false;
        text = (Slice){own->spaced.data, (char *)own->spaced.data + own->spaced.bytes};
    }
    return pre_tokenize(&own->pre_tokenizer, text, encode_word, own);
}

static bool encode_around(Subwords *own, const AddedTokens *added, Slice text,
                          bool (*encode_between)(Subwords *own, Slice text)) {
    for (Slice found; text.begin < text.end; text.begin = found.end) {
        const int32_t id = added_tokens_find(added, text, &found);
        if ((text.begin < found.begin && !encode_between(own, (Slice){text.begin, found.begin})) ||
            (id >= 0 && !buffer_add_id(&own->ids, id)))
            return false;
        own->is_inside = false;
    }
    return true;
}

static bool encode_normalized(Subwords *own, Slice text) {
    return normalize(&own->normalizer, &text) && encode_around(own, &own->normalized, text, encode_words);
}

static bool add_side(Subwords *own, const FrameSide *side) {
    return buffer_add(&own->ids, side->ids, (size_t)side->count * sizeof *side->ids);
}

static TokenIds ids_so_far(const Subwords *own) {
    return (TokenIds){own->ids.data, (int64_t)(own->ids.bytes / sizeof(int32_t))};
}

bool subwords_encode_part(Subwords *subwords, Slice part, bool is_first, bool is_last, TokenIds *tokens) {
    if (utf8_prefix(part.begin, slice_bytes(part)) < slice_bytes(part))
        return refuse("the text is not valid UTF-8");
    subwords->ids.bytes = 0;
    subwords->is_inside = !is_first;
    const bool ok = (!is_first || add_side(subwords, &subwords->frame.opening)) &&
                    encode_around(subwords, &subwords->raw, part, encode_normalized) &&
                    (!is_last || add_side(subwords, &subwords->frame.closing));
    *tokens = ids_so_far(subwords);
    return ok;
}

bool subwords_encode(Subwords *subwords, Slice text, int most, TokenIds *tokens) {
    const Frame *frame = &subwords->frame;
    if (most < frame->opening.count + frame->closing.count)
        return refuse("data.context is %d, but the tokenizer puts %d special tokens around each text", most,
                      frame->opening.count + frame->closing.count);
    if (!subwords_encode_part(subwords, text, true, false, tokens))
        return false;
    subwords->ids.bytes = (size_t)min64(tokens->count, most - frame->closing.count) * sizeof(int32_t);
    const bool ok = add_side(subwords, &frame->closing) &&
                    (subwords->ids.bytes || buffer_add_id(&subwords->ids, subwords->blank));
    *tokens = ids_so_far(subwords);
    return ok;
}

const char *subwords_last_cut(const Subwords *subwords, Slice text) {
    text.end = text.begin + utf8_prefix(text.begin, slice_bytes(text));
    for (int32_t after = 0; text.begin < text.end;) {
        const char *cut = text.end;
        const int32_t before = take_last(&text);
        if (is_word_end(before, after) && !subwords->raw.goes_on_with[(uint8_t)*cut] &&
            !subwords->normalized.goes_on_with[(uint8_t)*cut])
            return cut;
        after = before;
    }
    return text.begin;
}
