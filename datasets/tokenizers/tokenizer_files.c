#include "datasets/tokenizers/tokenizer_files.h"

#include <stdlib.h>

#include "core/base/encoding.h"
#include "core/base/file.h"
#include "core/base/json.h"
#include "core/base/notice.h"
#include "datasets/hub/model_files.h"
#include "datasets/tokenizers/subwords.h"
#include "datasets/tokenizers/tokenizer_class.h"

static char *read_lines(Pool *pool, const char *path) {
    enum { LARGEST = 64 << 20 };
    int64_t bytes = 0;
    char *text = file_read_all(pool, path, LARGEST, &bytes);
    return text && (utf8_prefix(text, strlen(text)) == (size_t)bytes || refuse("%s is not UTF-8 text", path))
               ? text
               : NULL;
}

// NULL at the end.
static char *take_raw_line(char **rest) {
    char *line = *rest && **rest ? strsep(rest, "\n") : NULL;
    if (line && ends_with(line, "\r"))
        line[strlen(line) - 1] = '\0';
    return line;
}

static json_t *wordpiece_model(char *lines) {
    json_t *vocabulary = json_object();
    json_int_t id = 0;
    for (const char *line = take_raw_line(&lines); line; line = take_raw_line(&lines))
        vocabulary = json_with_key(vocabulary, line, json_integer(id++));
    return json_pack("{s:s, s:o}", "type", "WordPiece", "vocab", vocabulary);
}

static json_t *bpe_model(json_t *vocabulary, char *lines) {
    json_t *merges = json_array();
    for (const char *line = take_raw_line(&lines); line; line = take_raw_line(&lines))
        if (!starts_with(line, "#version"))
            merges = json_with_item(merges, json_string(line));
    return json_pack("{s:s, s:O, s:o}", "type", "BPE", "vocab", vocabulary, "merges", merges);
}

// From the files that came before tokenizer.json. It stays NULL where there are none.
static bool define_from_lists(ModelFiles *files, json_t **definition) {
    const char *path = NULL;
    json_t *vocabulary = NULL;
    Pool pool = {0};
    bool ok = model_file(files, "vocab.txt", false, &path) &&
              (path || model_json(files, "vocab.json", false, &vocabulary)) &&
              (!vocabulary || model_file(files, "merges.txt", true, &path));
    if (ok && path) {
        char *lines = read_lines(&pool, path);
        *definition = lines ? json_pack("{s:s, s:o}", "version", "1.0", "model",
                                        vocabulary ? bpe_model(vocabulary, lines) : wordpiece_model(lines))
                            : NULL;
        ok = lines && (*definition || fail("out of memory"));
    }
    json_decref(vocabulary);
    pool_free(&pool);
    return ok;
}

// Before tokenizer_config.json listed the added tokens, two other files did.
static bool read_config(ModelFiles *files, bool has_definition, json_t **config) {
    json_t *specials = NULL, *added = NULL;
    if (!model_tokenizer_config(files, config) ||
        !(*config || (*config = json_object()) || fail("out of memory")))
        return false;
    if (!json_is_object(*config) || json_object_get(*config, "added_tokens_decoder"))
        return true;
    const bool ok =
        model_json(files, "special_tokens_map.json", false, &specials) &&
        (!json_is_object(specials) || json_object_update(*config, specials) == 0 || fail("out of memory")) &&
        (has_definition || model_json(files, "added_tokens.json", false, &added)) &&
        (!json_object_size(added) || refuse_part("%s without a tokenizer.json", "added_tokens.json"));
    json_decref(specials);
    json_decref(added);
    return ok;
}

static const char *keep_text(Pool *pool, const json_t *root) {
    char *text = json_print(root, JSON_COMPACT);
    const char *copy = text ? pool_text(pool, text) : NULL;
    free(text);
    return copy;
}

// A model may have rows for more ids than its tokenizer gives.
static bool list_vocabulary(Pool *pool, int64_t rows, Codec *codec) {
    Subwords *subwords = subwords_open(&codec->files);
    if (!subwords)
        return false;
    const Names *tokens = &subwords->tokens;
    const int count = (int)clamp64(rows, tokens->count, MOST_IDS);
    const char **names = POOL_NEW(pool, const char *, count);
    bool ok = names != NULL;
    for (int id = 0; ok && id < count; id++) {
        names[id] = id < tokens->count && tokens->names[id] ? pool_text(pool, tokens->names[id])
                                                            : pool_format(pool, "<id %d>", id);
        ok = names[id] != NULL;
    }
    codec->names = (Names){names, count};
    codec->unknown = subwords->unknown;
    subwords_close(subwords);
    return ok;
}

static bool stand_in(const ModelFiles *files, int64_t rows, Codec *codec) {
    enum { USUAL_ROWS = 30000 };
    if (files->folder || files->may_download)
        return refuse("it has no tokenizer.json, vocab.txt or vocab.json");
    codec->files = (TokenizerFiles){
        "{\"model\": {\"type\": \"WordPiece\", \"vocab\": {\"[UNK]\": 0, \".\": 1}},"
        " \"pre_tokenizer\": {\"type\": \"BertPreTokenizer\"}, \"decoder\": {\"type\": \"WordPiece\"}}",
        "{}"};
    if (!list_vocabulary(files->pool, rows ? rows : USUAL_ROWS, codec))
        return false;
    codec->unknown = -1;
    note("the tokenizer of %s is not on this machine yet, so these figures take each word for one token of "
         "%s; the first run gets it",
         files->name, format_count(codec->names.count).text);
    return true;
}

static bool read_tokenizer_files(ModelFiles *files, Codec *codec) {
    json_t *model_config = NULL, *definition = NULL, *config = NULL;
    bool ok = model_json(files, "config.json", true, &model_config) &&
              model_json(files, "tokenizer.json", false, &definition) &&
              read_config(files, definition != NULL, &config) &&
              (definition || define_from_lists(files, &definition));
    const int64_t rows = json_integer_at(model_config, "vocab_size");
    if (ok && definition)
        ok = tokenizer_class_apply(definition, config, model_config) &&
             (codec->files.definition = keep_text(files->pool, definition)) &&
             (codec->files.config = keep_text(files->pool, config));
    json_decref(model_config);
    json_decref(definition);
    json_decref(config);
    return ok && (codec->files.definition ? list_vocabulary(files->pool, rows, codec)
                                          : stand_in(files, rows, codec));
}

bool tokenizer_find(Pool *pool, const char *from, bool may_download, Schema *schema) {
    ModelFiles files;
    *schema = (Schema){.fields = {{.name = SOLE_INPUT,
                                   .shape = DIMS(1, 1),
                                   .dtype = DTYPE_I32,
                                   .codec = {.kind = CODEC_TOKENIZER, .tokens.kind = TOKENS_PRETRAINED}}},
                       .inputs = 1};
    if (model_files_open(pool, from, may_download, &files) &&
        read_tokenizer_files(&files, &schema->fields->codec))
        return true;
    error_prepend("cannot use the tokenizer of %s: ", from);
    return false;
}
