#include "datasets/text/tokens.h"

#include <string.h>
#include <utf8proc.h>

#include "core/base/hash.h"

const Option token_options[] = {
    {"type", read_choice, offsetof(Tokenizer, kind), "word",
     "words between spaces, characters, or the tokens of the model in weights", .choices = token_kinds},
    {OPTION(Tokenizer, lowercase, read_bool), "false", "capitals count as small letters",
     .only = ONLY(TOKENS_WORD) | ONLY(TOKENS_CHAR)},
    {OPTION(Tokenizer, punctuation, read_bool), "false", "each mark or symbol is a word of its own",
     .only = ONLY(TOKENS_WORD)},
    {0},
};

// A lone type stays as it is written, so that a saved config equals one of an earlier release.
bool read_tokenizer(const Option *option, Node *node, void *value) {
    (void)option;
    *(Tokenizer *)value = (Tokenizer){0};
    return node->kind == NODE_MAP ? options_read(token_options, node, value)
                                  : read_choice(token_options, node, value);
}

bool asks_for_pretrained_tokens(const Node *data) {
    const Node *tokens = node_get(data, "tokens");
    const Node *type = tokens && tokens->kind == NODE_MAP ? node_get(tokens, "type") : tokens;
    return type && node_is_word(type, token_kinds[TOKENS_PRETRAINED]);
}

bool check_same_tokens(const Schema *earlier, Tokenizer tokens) {
    const int input = schema_tokens(earlier);
    return input < 0 || tokenizers_equal(earlier->fields[input].codec.tokens, tokens) ||
           refuse("the weights were trained on tokens: %s, but data.tokens is %s",
                  format_tokenizer(earlier->fields[input].codec.tokens).text, format_tokenizer(tokens).text);
}

bool text_settings_bind(TextSettings *settings, const Schema *model) {
    if (settings->tokens.kind != TOKENS_PRETRAINED)
        return true;
    if (!model || schema_tokens(model) < 0)
        return refuse(
            "data.tokens: pretrained needs weights with a tokenizer: hf:OWNER/MODEL, a model's folder, "
            "or a run that started from one");
    settings->pretrained = &model->fields[schema_tokens(model)].codec;
    return check_same_tokens(model, settings->tokens);
}

uint64_t text_settings_hash(const TextSettings *settings) {
    const ShortText how = format_tokenizer(settings->tokens);
    if (!settings->pretrained)
        return hash_of(how.text, strlen(how.text));
    const TokenizerFiles *files = &settings->pretrained->files;
    return hash_of(files->definition, strlen(files->definition)) +
           hash_of(files->config, strlen(files->config));
}

static size_t character_length(const char *at, const char *end) {
    unsigned char first = (unsigned char)*at;
    return (size_t)min64(first < 0xc0 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4, end - at);
}

static int32_t code_at(const char *at, const char *end) {
    int32_t code = (unsigned char)*at;
    if (code >= 0x80)
        utf8proc_iterate((const uint8_t *)at, end - at, &code);
    return code;
}

// Unicode's spaces, and the byte-order marks of files that were joined.
static bool is_space(int32_t code) {
    if (code < 0x80)
        return code <= ' ';
    const utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP) || code == 0x85 ||
           code == 0xfeff;
}

static bool stands_alone(Tokenizer tokenizer, int32_t code) {
    if (!tokenizer.punctuation)
        return tokenizer.kind == TOKENS_CHAR;
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_SO;
}

// No small letter takes more than half as many bytes again as its capital.
static void lower(Token *token) {
    const char *end = token->key.bytes + token->key.length;
    uint8_t *to = (uint8_t *)token->lowered;
    for (const char *at = token->key.bytes; at < end; at += character_length(at, end))
        to += utf8proc_encode_char(utf8proc_tolower(code_at(at, end)), to);
    token->key = (Key){token->lowered, (size_t)((char *)to - token->lowered)};
}

static bool is_line_end(char c) {
    return c == '\n' || c == '\r';
}

static Key constant(const char *text) {
    return (Key){text, strlen(text)};
}

bool token_next(Tokenizer tokenizer, const char **at, const char *end, Token *token) {
    const bool words = tokenizer.kind == TOKENS_WORD;
    const char *start = *at;
    while (words && start < end && !is_line_end(*start) && is_space(code_at(start, end)))
        start += character_length(start, end);
    *at = start;
    if (start == end)
        return false;
    *at += character_length(start, end);
    if (is_line_end(*start)) {
        *at += *start == '\r' && *at < end && **at == '\n';
        token->key = constant(words ? END_OF_LINE : "\n");
        return true;
    }
    const bool goes_on = !stands_alone(tokenizer, code_at(start, end));
    while (goes_on && *at < end && !is_space(code_at(*at, end)) &&
           !stands_alone(tokenizer, code_at(*at, end)))
        *at += character_length(*at, end);
    token->key =
        *at - start > LONGEST_WORD || !*start ? constant(UNKNOWN_TOKEN) : (Key){start, (size_t)(*at - start)};
    if (tokenizer.lowercase)
        lower(token);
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
