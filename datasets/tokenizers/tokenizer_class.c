#include "datasets/tokenizers/tokenizer_class.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/json.h"
#include "core/base/text.h"

static const char *const roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                    "pad_token", "cls_token", "mask_token"};

typedef struct {
    json_t *definition, *config;
    json_t *model, *added; // of the definition
} Files;

// It takes over `value`, which may be NULL.
static bool set(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0 || fail("out of memory");
}

// A token is its text, or an object with that and its options.
static const char *content_of(const json_t *token) {
    return part_text(token, "content", json_string_value(token));
}

static json_t *find_added(const Files *files, const char *content) {
    for (size_t i = 0; i < json_array_size(files->added); i++)
        if (strcmp(part_text(json_array_get(files->added, i), "content", ""), content) == 0)
            return json_array_get(files->added, i);
    return NULL;
}

static json_int_t id_of(const Files *files, const char *content) {
    const json_t *vocabulary = json_object_get(files->model, "vocab"),
                 *own = json_object_get(vocabulary, content);
    const json_t *id = own ? own : json_object_get(find_added(files, content), "id");
    int64_t next = (int64_t)json_object_size(vocabulary);
    for (size_t i = 0; !id && i < json_array_size(files->added); i++)
        next = max64(next, min64(json_integer_at(json_array_get(files->added, i), "id"), MOST_IDS) + 1);
    return id ? json_integer_value(id) : next;
}

// One that is there already gets the options of `token` only if that `overrides`.
static bool add_token(const Files *files, const json_t *token, json_int_t id, bool overrides) {
    json_t *earlier = find_added(files, content_of(token));
    if (earlier && !overrides)
        return true;
    const bool is_special = !overrides || part_flag(token, "special", false);
    json_t *entry =
        json_pack("{s:I, s:s, s:b, s:b, s:b, s:b, s:b}", "id", id, "content", content_of(token),
                  "single_word", part_flag(token, "single_word", false), "lstrip",
                  part_flag(token, "lstrip", false), "rstrip", part_flag(token, "rstrip", false),
                  "normalized", part_flag(token, "normalized", !is_special), "special", is_special);
    return (earlier ? json_object_update_new(earlier, entry) : json_array_append_new(files->added, entry)) ==
               0 ||
           fail("out of memory");
}

static bool add_special(const Files *files, const json_t *token) {
    const char *content = content_of(token);
    return !content || !*content || add_token(files, token, id_of(files, content), false);
}

static bool add_configured_tokens(const Files *files) {
    static const char *const lists[] = {"additional_special_tokens", "extra_special_tokens"};
    const char *key = NULL;
    json_t *token = NULL;
    json_object_foreach(json_object_get(files->config, "added_tokens_decoder"), key, token) {
        if (content_of(token) && !add_token(files, token, strtoll(key, NULL, 10), true))
            return false;
    }
    for (int i = 0; i < COUNT_OF(roles); i++) {
        token = json_object_get(files->config, roles[i]);
        if (!add_special(files, token) || (json_is_object(token) && content_of(token) &&
                                           !set(files->config, roles[i], json_string(content_of(token)))))
            return false;
    }
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (size_t k = 0; k < json_array_size(json_object_get(files->config, lists[i])); k++)
            if (!add_special(files, json_array_get(json_object_get(files->config, lists[i]), k)))
                return false;
    return true;
}

static json_t *token_with_id(const Files *files, const char *role) {
    const char *token = part_text(files->config, role, "");
    return json_pack("[s, I]", token, id_of(files, token));
}

static bool build_bert(const Files *files) {
    const json_t *config = files->config;
    const bool lowers = part_flag(config, "do_lower_case", true);
    return set(files->model, "unk_token", json_string(part_text(config, "unk_token", ""))) &&
           set(files->model, "continuing_subword_prefix", json_string("##")) &&
           set(files->model, "max_input_chars_per_word", json_integer(100)) &&
           set(files->definition, "normalizer",
               json_pack("{s:s, s:b, s:b, s:b, s:b}", "type", "BertNormalizer", "clean_text", true,
                         "handle_chinese_chars", part_flag(config, "tokenize_chinese_chars", true),
                         "strip_accents", part_flag(config, "strip_accents", lowers), "lowercase", lowers)) &&
           set(files->definition, "pre_tokenizer", json_pack("{s:s}", "type", "BertPreTokenizer")) &&
           set(files->definition, "decoder",
               json_pack("{s:s, s:s, s:b}", "type", "WordPiece", "prefix", "##", "cleanup", true)) &&
           set(files->definition, "post_processor",
               json_pack("{s:s, s:o, s:o}", "type", "BertProcessing", "sep",
                         token_with_id(files, "sep_token"), "cls", token_with_id(files, "cls_token")));
}

static json_t *byte_level(const Files *files) {
    return json_pack("{s:s, s:b, s:b}", "type", "ByteLevel", "add_prefix_space",
                     part_flag(files->config, "add_prefix_space", false), "trim_offsets", true);
}

// Further steps, such as SmolLM2's for digits, are what the model was trained with, so they stay.
static bool build_gpt2(const Files *files) {
    const bool has_steps =
        json_object_get(json_object_get(files->definition, "pre_tokenizer"), "pretokenizers");
    json_object_del(files->model, "ignore_merges");
    json_object_del(files->model, "unk_token");
    return set(files->definition, "normalizer", json_null()) &&
           (has_steps || set(files->definition, "pre_tokenizer", byte_level(files))) &&
           set(files->definition, "decoder", byte_level(files));
}

static bool build_roberta(const Files *files) {
    json_t *frame = json_with_key(byte_level(files), "type", json_string("RobertaProcessing"));
    frame = json_with_key(frame, "sep", token_with_id(files, "sep_token"));
    return set(files->definition, "post_processor",
               json_with_key(frame, "cls", token_with_id(files, "cls_token"))) &&
           build_gpt2(files);
}

typedef struct {
    const char *name, *model_type;
    bool (*build)(const Files *files);
    const char *tokens[COUNT_OF(roles)];
} TokenizerClass;

static const TokenizerClass classes[] = {
    {"BertTokenizer", "bert", build_bert, {NULL, NULL, "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"}},
    {"DistilBertTokenizer",
     "distilbert",
     build_bert,
     {NULL, NULL, "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"}},
    {"GPT2Tokenizer", "gpt2", build_gpt2, {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>"}},
    {"RobertaTokenizer",
     "roberta",
     build_roberta,
     {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"}},
};

// A name may end in Fast.
static const TokenizerClass *find_class(const char *name, const char *model_type) {
    for (int i = 0; i < COUNT_OF(classes); i++)
        if (name ? starts_with(name, classes[i].name) : strcmp(model_type, classes[i].model_type) == 0)
            return &classes[i];
    return NULL;
}

static bool add_defaults(json_t *config, const TokenizerClass *class) {
    for (int i = 0; i < COUNT_OF(roles); i++)
        if (class->tokens[i] && !json_object_get(config, roles[i]) &&
            !set(config, roles[i], json_string(class->tokens[i])))
            return false;
    return set(config, "tokenizer_class", json_string(class->name));
}

// Where there is a tokenizer.json, its post_processor alone says whether a text gets a BOS or an EOS.
static bool check_options(const json_t *config, bool is_whole) {
    static const char *const flags[] = {"split_special_tokens", "add_bos_token", "add_eos_token"};
    for (int i = 0; i < (is_whole ? 1 : COUNT_OF(flags)); i++)
        if (part_flag(config, flags[i], false))
            return refuse_part("the option %s", flags[i]);
    if (json_object_get(config, "auto_map"))
        return refuse_part("a tokenizer with code of its own, in %s,", "auto_map");
    return strcmp(part_text(config, "truncation_side", "right"), "right") == 0 ||
           refuse_part("truncation_side: %.100s", part_text(config, "truncation_side", ""));
}

bool tokenizer_class_apply(json_t *definition, json_t *config, const json_t *model_config) {
    const char *name = part_text(config, "tokenizer_class", part_text(model_config, "tokenizer_class", NULL)),
               *model_type = part_text(model_config, "model_type", "");
    const TokenizerClass *class = find_class(name, model_type);
    const bool is_whole = json_object_get(definition, "pre_tokenizer") != NULL;
    if (!json_is_object(json_object_get(definition, "model")) || !json_is_object(config))
        return refuse("its files are malformed");
    if (!class && !is_whole)
        return refuse_part("the tokenizer of '%.100s' without a tokenizer.json", name ? name : model_type);
    if (!json_is_array(json_object_get(definition, "added_tokens")) &&
        !set(definition, "added_tokens", json_array()))
        return false;
    const Files files = {definition, config, json_object_get(definition, "model"),
                         json_object_get(definition, "added_tokens")};
    return check_options(config, is_whole) &&
           (class ? add_defaults(config, class)
                  : set(config, "tokenizer_class", json_string("PreTrainedTokenizerFast"))) &&
           add_configured_tokens(&files) && (!class || class->build(&files));
}
