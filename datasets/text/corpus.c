// The `text` type: a corpus, cut into windows whose targets are the tokens that follow.
#include <string.h>

#include "core/base/encoding.h"
#include "core/base/json.h"
#include "datasets/cache/scratch.h"
#include "datasets/cache/text_file.h"
#include "datasets/text/text_queries.h"
#include "datasets/text/vocabulary.h"
#include "datasets/tokenizers/subwords.h"

typedef struct {
    TextSettings text;
    Encoding encoding;
    bool stateful;
} CorpusSettings;

static const Option options[] = {
    ENCODING_OPTION(CorpusSettings, encoding),
    TEXT_OPTIONS(CorpusSettings, text),
    {OPTION(CorpusSettings, stateful, read_bool), "false",
     "carry LSTMs' state and attention's memory along contiguous streams"},
    {0},
};

static const Option place_options[] = {ENCODING_OPTION(CorpusSettings, encoding), {0}};

enum { CHUNK_BYTES = 256 << 10 };

typedef struct {
    Pool pool;
    TextOrigin origin;
    TextSettings settings;
    Dictionary words;
    int32_t *numbers; // of one chunk
} Tokenising;

// Where a chunk can end without cutting a word or a CRLF. Failing a space in its second half, any character's
// start will do.
static int64_t last_cut(const char *text, int64_t bytes) {
    for (int64_t end = bytes - 1; end > bytes / 2; end--)
        if ((unsigned char)text[end - 1] <= ' ' && !(text[end - 1] == '\r' && text[end] == '\n'))
            return end;
    int64_t end = bytes - 1;
    while (end > bytes - LONGEST_CHARACTER && is_continuation(text[end]))
        end--;
    return end;
}

static bool tokenise(Tokenising *work, const char *text, size_t bytes, Preparation *out) {
    const char *at = text;
    int64_t count = 0;
    bool ok = true;
    for (Token token; ok && token_next(work->settings.tokens, &at, text + bytes, &token); count++)
        ok = (work->numbers[count] = token_number(&work->pool, &work->words, token.key)) >= 0;
    return ok && preparation_append(out, work->numbers, count * (int64_t)sizeof *work->numbers);
}

static bool tokenise_file(Tokenising *work, TextFile *file, Preparation *out) {
    char *text = POOL_NEW(&work->pool, char, CHUNK_BYTES + LONGEST_CHARACTER);
    work->numbers = POOL_NEW(&work->pool, int32_t, CHUNK_BYTES + LONGEST_CHARACTER);
    bool ok = text && work->numbers;
    for (int64_t held = 0, got = 1; ok && got;) {
        ok = text_file_read(file, text + held, CHUNK_BYTES + LONGEST_CHARACTER - held, &got);
        held += got;
        if (!ok || (got && held < CHUNK_BYTES))
            continue;
        int64_t whole = got ? last_cut(text, held) : held;
        ok = tokenise(work, text, (size_t)whole, out);
        memmove(text, text + whole, (size_t)(held -= whole));
        text_file_show_progress(file);
    }
    return ok;
}

// What follows the last cut of a chunk waits for the next, so a chunk without one could never be passed.
static bool tokenise_pretrained(Tokenising *work, TextFile *file, Preparation *out) {
    enum { LONGEST_STRETCH = 1 << 20 };
    char *text = POOL_NEW(&work->pool, char, LONGEST_STRETCH + CHUNK_BYTES);
    Subwords *subwords = text ? subwords_open_for(work->settings.pretrained) : NULL;
    bool ok = subwords != NULL, is_first = true;
    for (int64_t held = 0, got = 1; ok && got;) {
        if (!(ok = text_file_read(file, text + held, CHUNK_BYTES, &got)))
            break;
        held += got;
        const Slice part = {text,
                            got ? subwords_last_cut(subwords, (Slice){text, text + held}) : text + held};
        TokenIds tokens;
        if (part.begin < part.end || !got) {
            ok = subwords_encode_part(subwords, part, is_first, !got, &tokens) &&
                 (!tokens.count ||
                  preparation_append(out, tokens.ids, tokens.count * (int64_t)sizeof *tokens.ids));
            is_first = false;
        }
        memmove(text, part.end, (size_t)(held -= part.end - text));
        ok = ok && (held <= LONGEST_STRETCH || refuse("%s goes on for over %s without the end of a word",
                                                      work->origin.name, format_bytes(LONGEST_STRETCH).text));
        text_file_show_progress(file);
    }
    subwords_close(subwords);
    return ok;
}

static bool prepare(Preparation *out, const void *context) {
    Tokenising work = *(const Tokenising *)context;
    TextFile *file = POOL_NEW(&work.pool, TextFile, 1);
    work.origin.notes = &out->notes;
    bool ok = file && text_file_open(file, &work.origin) &&
              (work.settings.pretrained ? tokenise_pretrained : tokenise_file)(&work, file, out);
    out->details = json_array();
    for (int i = 0; ok && i < work.words.count; i++) {
        const Key *word = &work.words.keys[i];
        hash_add(&out->content, word->bytes, word->length + 1);
        out->details = json_with_item(out->details, json_string(word->bytes));
    }
    if (file)
        text_file_close(file);
    pool_free(&work.pool);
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

static bool prepare_corpus(const SourceRequest *request, const TextSettings *text, Prepared *prepared) {
    const CorpusSettings *settings = request->place.options;
    Tokenising work = {
        .origin = {.name = request->place.path, .encoding = encoding_at(&request->place, settings->encoding)},
        .settings = *text};
    CacheKey key = {.kind = "text 3",
                    .path = work.origin.name,
                    .options = text_settings_hash(text) + encoding_hash(work.origin.encoding)};
    Scratch copy = {0};
    bool ok = cache_state_of_stream(&key, &copy, &work.origin.path) &&
              cache_open(&key, prepare, &work, NULL, prepared);
    scratch_close(&copy);
    return ok;
}

static Source *open_corpus(Pool *pool, const DataType *type, const SourceRequest *request) {
    (void)type;
    const CorpusSettings *settings = request->place.options;
    const int context = settings->text.context;
    Corpus *corpus = POOL_NEW(pool, Corpus, 1);
    if (!corpus)
        return NULL;
    const char *path = request->place.path;
    Prepared *prepared = &corpus->prepared;
    corpus->settings = settings->text;
    if (!text_settings_bind(&corpus->settings, request->known ? request->known : request->inherited))
        return NULL;
    bool ok = prepare_corpus(request, &corpus->settings, prepared) &&
              (corpus->file.words.names = json_to_names(pool, prepared->details, &corpus->file.words.count));
    int64_t tokens = prepared->file.bytes / (int64_t)sizeof(int32_t);
    json_object_del(prepared->description, "details");
    const Field window = {
        .shape = DIMS(1, context), .dtype = DTYPE_I32, .origin = path, .codec.kind = CODEC_TOKENIZER};
    corpus->source = (Source){.name = path,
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
         refuse("%s has no two %ss in a row to learn from", path,
                corpus->settings.pretrained ? "token" : token_kinds[settings->text.tokens.kind])) &&
        (!request->known || vocabulary_adopt(pool, &corpus->file, &request->known->fields->codec)))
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
                            .place_options = place_options,
                            .fit = fit_corpus,
                            .places = PER_TOKEN,
                            .takes_tokens = true};
