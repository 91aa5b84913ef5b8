// The `text` type: a corpus, cut into windows whose targets are the tokens that follow.
#include <string.h>

#include "core/base/encoding.h"
#include "core/base/json.h"
#include "datasets/cache/cache.h"
#include "datasets/cache/text_file.h"
#include "datasets/text/text_queries.h"
#include "datasets/text/vocabulary.h"

typedef struct {
    TextSettings text;
    bool stateful;
} CorpusSettings;

static const Option options[] = {
    TEXT_OPTIONS(CorpusSettings, text),
    {OPTION(CorpusSettings, stateful, read_bool), "false",
     "carry each LSTM's state along contiguous streams"},
    {0},
};

enum { CHUNK_BYTES = 256 << 10 };

typedef struct {
    Pool pool;
    const char *path;
    TokenKind kind;
    Dictionary words;
    int32_t *numbers; // of one chunk
} Tokeniser;

// Where a chunk can end without cutting a word or a CRLF. Failing a space in its second half, any character's
// start will do.
static int64_t whole_part(const char *text, int64_t bytes) {
    for (int64_t end = bytes - 1; end > bytes / 2; end--)
        if ((unsigned char)text[end - 1] <= ' ' && !(text[end - 1] == '\r' && text[end] == '\n'))
            return end;
    int64_t end = bytes - 1;
    while (end > bytes - 4 && (text[end] & 0xc0) == 0x80)
        end--;
    return end;
}

// The bytes of the UTF-8 character at `at`, or 0 where there is none.
static size_t utf8_length(const unsigned char *at, size_t left) {
    static const unsigned smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*at < 0xc0 || *at > 0xf4)
        return *at < 0x80;
    const size_t length = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    unsigned code = *at & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (i == left || (at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    return code >= smallest[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

static bool is_flawed_utf8(const char *text, size_t bytes) {
    int64_t wide = 0, stray = 0;
    for (size_t i = 0, length = 0; i < bytes; i += length ? length : 1) {
        length = utf8_length((const unsigned char *)text + i, bytes - i);
        wide += length > 1;
        stray += length == 0;
    }
    return stray && wide > stray;
}

// A few bytes that are not UTF-8, as where a file was cut, must not turn all the rest into Windows-1252.
static const char *decode(Pool *pool, const char *text, size_t *bytes) {
    if (!is_flawed_utf8(text, *bytes))
        return text_to_utf8(pool, NULL, text, bytes);
    char *utf8 = pool_alloc(pool, *bytes, 3), *to = utf8;
    for (size_t i = 0, length = 0; utf8 && i < *bytes; i += length ? length : 1) {
        length = utf8_length((const unsigned char *)text + i, *bytes - i);
        size_t written = length ? length : 1;
        const char *character = length ? text + i : text_to_utf8(pool, NULL, text + i, &written);
        if (!character)
            return NULL;
        to = mempcpy(to, character, written);
    }
    *bytes = (size_t)(to - utf8);
    return utf8;
}

static bool tokenise(Tokeniser *tokeniser, const char *text, size_t bytes, Preparation *out) {
    Pool pool = {0};
    const char *at = decode(&pool, text, &bytes), *end = at ? at + bytes : NULL;
    int64_t count = 0;
    bool ok = at != NULL;
    for (Key token; ok && token_next(tokeniser->kind, &at, end, &token); count++)
        ok = (tokeniser->numbers[count] = token_number(&tokeniser->pool, &tokeniser->words, token)) >= 0;
    pool_free(&pool);
    return ok && preparation_append(out, tokeniser->numbers, count * (int64_t)sizeof *tokeniser->numbers);
}

static bool tokenise_file(Tokeniser *tokeniser, TextFile *file, Preparation *out) {
    enum { LONGEST_CHARACTER = 4 };
    char *text = POOL_NEW(&tokeniser->pool, char, CHUNK_BYTES + LONGEST_CHARACTER);
    tokeniser->numbers = POOL_NEW(&tokeniser->pool, int32_t, CHUNK_BYTES + LONGEST_CHARACTER);
    bool ok = text && tokeniser->numbers;
    for (int64_t held = 0, got = 1; ok && got;) {
        ok = text_file_read(file, text + held, CHUNK_BYTES + LONGEST_CHARACTER - held, &got);
        held += got;
        if (!ok || (got && held < CHUNK_BYTES))
            continue;
        int64_t whole = got ? whole_part(text, held) : held;
        ok = tokenise(tokeniser, text, (size_t)whole, out);
        memmove(text, text + whole, (size_t)(held -= whole));
        text_file_show_progress(file);
    }
    return ok;
}

static bool prepare(Preparation *out, const void *context) {
    Tokeniser tokeniser = *(const Tokeniser *)context;
    TextFile *file = POOL_NEW(&tokeniser.pool, TextFile, 1);
    bool ok = file && text_file_open(file, tokeniser.path) && tokenise_file(&tokeniser, file, out);
    out->details = json_array();
    for (int i = 0; ok && i < tokeniser.words.count; i++) {
        const Key *word = &tokeniser.words.keys[i];
        hash_add(&out->content, word->bytes, word->length + 1);
        out->details = json_with_item(out->details, json_string(word->bytes));
    }
    if (file)
        text_file_close(file);
    pool_free(&tokeniser.pool);
    return ok && (out->details || fail("out of memory"));
}

typedef struct {
    Source source;
    Prepared prepared;
    FileWords file;
    TextSettings settings;
} Corpus;

// The last window may be short, and is then padded.
static bool read_tokens(const Corpus *corpus, int64_t first, int64_t count, int32_t *tokens) {
    const InputFile *file = &corpus->prepared.file;
    const int64_t size = sizeof *tokens, present = clamp64(file->bytes / size - first, 0, count);
    if (!input_read(file, first * size, tokens, present * size))
        return false;
    for (int64_t i = 0; i < count; i++)
        tokens[i] = i < present ? file_token(&corpus->file, tokens[i]) : -1;
    return true;
}

static bool read_windows(const Source *source, Range records, void *const *to) {
    const int64_t context = field_width(source->schema.fields), first = records.begin * context,
                  count = (records.end - records.begin) * context;
    return (!to[0] || read_tokens((const Corpus *)source, first, count, to[0])) &&
           (!to[1] || read_tokens((const Corpus *)source, first + 1, count, to[1]));
}

static void close_corpus(Source *source) {
    prepared_close(&((Corpus *)source)->prepared);
}

static Source *open_corpus(Pool *pool, const DataType *type, const SourceRequest *request) {
    (void)type;
    const CorpusSettings *settings = request->place.options;
    const int context = settings->text.context;
    CacheKey key = {"text 2", request->place.path, settings->text.tokens};
    Corpus *corpus = POOL_NEW(pool, Corpus, 1);
    if (!corpus)
        return NULL;
    Prepared *prepared = &corpus->prepared;
    bool ok =
        cache_state_of_file(&key) &&
        cache_open(&key, prepare, &(Tokeniser){.path = key.path, settings->text.tokens}, NULL, prepared) &&
        (corpus->file.words.names = json_to_names(pool, prepared->details, &corpus->file.words.count));
    int64_t tokens = prepared->file.bytes / (int64_t)sizeof(int32_t);
    json_object_del(prepared->description, "details");
    corpus->settings = settings->text;
    const Field window = {
        .shape = DIMS(1, context), .dtype = DTYPE_I32, .origin = key.path, .codec.kind = CODEC_TOKENIZER};
    corpus->source = (Source){.name = key.path,
                              .count = divide_up(tokens - 1, context),
                              .schema = schema_of_pair(window, window),
                              .read = read_windows,
                              .close = close_corpus,
                              .digest = prepared->digest,
                              .state = prepared->state,
                              .prepared_bytes = prepared->file.bytes,
                              .is_streamed = settings->stateful};
    if (ok &&
        (tokens >= 2 ||
         refuse("%s has no two %ss in a row to learn from", key.path, token_kinds[settings->text.tokens])) &&
        (!request->known || vocabulary_adopt(pool, &corpus->file, &request->known->fields->codec.names)))
        return &corpus->source;
    close_corpus(&corpus->source);
    return NULL;
}

static bool fit_corpus(Pool *pool, Source *source, const Split *train, const Schema *inherited,
                       Schema *fitted) {
    Corpus *corpus = (Corpus *)source;
    bool ok =
        vocabulary_fit(pool, &corpus->file, train, &corpus->settings, inherited, &fitted->fields[0].codec);
    fitted->fields[1].codec = fitted->fields[0].codec;
    return ok;
}

const DataType text_data = {"text",
                            "a corpus for a language model",
                            options,
                            sizeof(CorpusSettings),
                            open_corpus,
                            .queries = &text_queries,
                            .fit = fit_corpus,
                            .places = PER_TOKEN,
                            .takes_tokens = true};
