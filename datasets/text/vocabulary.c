#include "datasets/text/vocabulary.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/notice.h"
#include "datasets/cache/cache.h"
#include "datasets/common/scan.h"

typedef struct {
    const Split *split;
    int64_t *counts; // by the file's own numbers
} Census;

// The windows of a corpus are contiguous, so their tokens are their targets and the very first input.
static bool count_piece(void *context, const Piece *piece) {
    const Census *census = context;
    const Schema *schema = &census->split->source->schema;
    const int input = schema_tokens(schema);
    const int64_t length = field_width(&schema->fields[input]);
    const int32_t *tokens = piece->fields[schema_predicts_next(schema) ? schema->inputs : input];
    if (schema_predicts_next(schema) && piece->records.begin == 0)
        census->counts[*(const int32_t *)piece->fields[input]]++;
    for (int64_t record = piece->records.begin; record < piece->records.end; record++, tokens += length)
        for (int64_t i = 0; split_has(census->split, record) && i < length && tokens[i] >= 0; i++)
            census->counts[tokens[i]]++;
    return true;
}

static bool count_words(const void *context, void *result) {
    const Split *split = context;
    const Schema *schema = &split->source->schema;
    return scan_source(split->source,
                       schema_predicts_next(schema) ? ALL_FIELDS : only_field(schema_tokens(schema)),
                       count_piece, &(Census){split, result});
}

// Equals keep the order of the file.
static int by_frequency(const void *a, const void *b, void *counts) {
    int first = *(const int *)a, second = *(const int *)b;
    int64_t lead = ((const int64_t *)counts)[second] - ((const int64_t *)counts)[first];
    return lead ? (lead > 0 ? 1 : -1) : first - second;
}

static bool choose_words(Pool *pool, const Names *words, int64_t *counts, int most, Names *vocabulary) {
    int *order = POOL_NEW(pool, int, words->count);
    *vocabulary = (Names){POOL_NEW(pool, const char *, min64(most, words->count + 1))};
    if (!order || !vocabulary->names)
        return false;
    for (int i = 0; i < words->count; i++)
        order[i] = i;
    qsort_r(order, (size_t)words->count, sizeof *order, by_frequency, counts);
    vocabulary->names[vocabulary->count++] = UNKNOWN_TOKEN;
    for (int i = 0; i < words->count && counts[order[i]] && vocabulary->count < most; i++)
        if (strcmp(words->names[order[i]], UNKNOWN_TOKEN) != 0)
            vocabulary->names[vocabulary->count++] = words->names[order[i]];
    return true;
}

bool vocabulary_index(Pool *pool, const Names *vocabulary, Dictionary *index) {
    *index = (Dictionary){0};
    for (int i = 0; i < vocabulary->count; i++)
        if (!dictionary_add(pool, index, vocabulary->names[i], strlen(vocabulary->names[i])))
            return false;
    return true;
}

bool vocabulary_adopt(Pool *pool, FileWords *file, const Codec *codec) {
    if (codec->tokens.kind == TOKENS_PRETRAINED)
        return true;
    Pool scratch = {0};
    Dictionary index;
    int32_t *map = POOL_NEW(pool, int32_t, file->words.count);
    bool ok = map && vocabulary_index(&scratch, &codec->names, &index);
    for (int i = 0; ok && i < file->words.count; i++)
        map[i] =
            (int32_t)max64(0, dictionary_find(&index, file->words.names[i], strlen(file->words.names[i])));
    pool_free(&scratch);
    file->map = map;
    return ok;
}

static void measure_shares(const FileWords *file, const int64_t *counts, bool are_own, Codec *codec) {
    int64_t unknown = 0, rare = 0, all = 0;
    for (int i = 0; i < file->words.count; i++) {
        unknown += file->map[i] ? 0 : counts[i];
        rare += are_own && file->map[i] && counts[i] == 1;
        all += counts[i];
    }
    codec->unknown_share = (double)unknown / (double)max64(all, 1);
    codec->rare_share = (double)rare / (double)max64(all, 1);
}

bool vocabulary_fit(Pool *pool, FileWords *file, const Split *train, const TextSettings *settings,
                    const Schema *inherited, Codec *fitted) {
    const Codec *earlier =
        schema_tokens(inherited) < 0 ? NULL : &inherited->fields[schema_tokens(inherited)].codec;
    const char *path = train->source->name;
    const int64_t bytes = file->words.count * (int64_t)sizeof(int64_t);
    if (!check_same_tokens(inherited, settings->tokens))
        return false;
    if (settings->pretrained) {
        *fitted = *settings->pretrained;
        return true;
    }
    int64_t *counts = POOL_NEW(pool, int64_t, file->words.count);
    *fitted = (Codec){
        .kind = CODEC_TOKENIZER, .names = earlier ? earlier->names : (Names){0}, .tokens = settings->tokens};
    if (!counts ||
        !cache_recall(train, "words 2", (uint64_t)settings->context, count_words, train, counts, bytes) ||
        (!fitted->names.count &&
         !choose_words(pool, &file->words, counts, settings->vocabulary, &fitted->names)) ||
        !vocabulary_adopt(pool, file, fitted))
        return false;
    measure_shares(file, counts, !earlier, fitted);
    if (earlier)
        note("keeping the vocabulary of the weights, %s tokens; %s of the %ss in %s are unknown to it",
             format_count(fitted->names.count).text, format_percent(fitted->unknown_share).text,
             settings->tokens.kind == TOKENS_WORD ? "word" : "character", path);
    return fitted->names.count > 1 || refuse("%s has no words to learn from", path);
}

int vocabulary_encode(const Dictionary *index, Tokenizer tokenizer, const char *text, int most,
                      bool keeps_end, int32_t *tokens) {
    const char *at = text, *end = text + strlen(text);
    int64_t passed = keeps_end ? -most : 0;
    int count = 0;
    Token token;
    for (const char *counting = at; keeps_end && token_next(tokenizer, &counting, end, &token);)
        passed++;
    while (count < most && token_next(tokenizer, &at, end, &token))
        if (passed-- <= 0)
            tokens[count++] = (int32_t)max64(0, dictionary_find(index, token.key.bytes, token.key.length));
    return count;
}

bool count_unknown(const Split *split, int32_t unknown, TokenCount *count) {
    enum { ENOUGH = 1 << 20 };
    const Source *source = split->source;
    const int input = schema_tokens(&source->schema), length = field_width(&source->schema.fields[input]);
    Pool pool = {0};
    void *to[MOST_FIELDS] = {0};
    const int32_t *tokens = to[input] = POOL_NEW(&pool, int32_t, length);
    bool ok = tokens != NULL;
    for (int64_t record = 0, read = 0; ok && record < source->count && read < ENOUGH; record++) {
        if (!split_has(split, record))
            continue;
        ok = source->read(source, (Range){record, record + 1}, to);
        read += length + 64;
        for (int i = 0; ok && i < length && tokens[i] >= 0; i++, count->all++)
            count->unknown += tokens[i] == unknown;
    }
    pool_free(&pool);
    return ok;
}

void note_unknown(const char *whose, double share, Tokenizer tokenizer) {
    const double many = 0.3;
    if (share > many)
        note("%s of %s tokens are unknown to the model%s", format_percent(share).text, whose,
             tokenizer.kind != TOKENS_WORD ? ""
             : tokenizer.punctuation
                 ? "; a language without spaces needs a model with data.tokens=char"
                 : "; a language without spaces needs a model with data.tokens=char, and raw text "
                   "one with data.tokens='{lowercase: true, punctuation: true}'");
}
