#include "datasets/text/text_queries.h"

#include "core/base/notice.h"

// A language model goes on from the end of a text, and a classifier was trained on the starts.
bool text_add_query(Queries *queries, const char *name, const char *text) {
    const int place = schema_tokens(queries->known);
    const Field *input = &queries->known->fields[place];
    TextEncoder *encoder = queries->state;
    int32_t *tokens = (void *)queries_next_input(queries, place);
    if (!encoder->codec.codec && !text_codec_open(&encoder->codec, &input->codec))
        return false;
    const int count =
        text_encode(&encoder->codec, text, field_width(input), schema_predicts_next(queries->known), tokens);
    if (count < 0)
        return queries_add(queries, name, false);
    queries->next_tokens = (TokenCount){.all = count};
    for (int i = 0; i < count; i++)
        queries->next_tokens.unknown += tokens[i] == input->codec.unknown;
    queries->tokens.all += count;
    queries->tokens.unknown += queries->next_tokens.unknown;
    if (count && queries->next_tokens.unknown == count && !encoder->has_noted) {
        encoder->has_noted = true;
        note("the model knows no token of '%.100s', so the answer does not depend on it; data.tokens says "
             "how a model cuts its texts",
             text);
    }
    for (int i = count; i < field_width(input); i++)
        tokens[i] = i ? -1 : 0; // an empty text is one unknown token
    return queries_add(queries, name, true);
}

static bool add_decoded_line(Queries *queries, char *line) {
    return text_add_query(queries, NULL, line);
}

bool text_read_line(Queries *queries, char *line) {
    const char *text = line_to_utf8(&queries->pool, queries->encoding, line);
    return text && text_add_query(queries, NULL, text);
}

static bool read_some(void *file, char *into, int64_t room, int64_t *bytes) {
    return text_file_read(file, into, room, bytes);
}

bool text_read_file(Queries *queries, const char *path) {
    Pool pool = {0};
    TextFile *file = POOL_NEW(&pool, TextFile, 1);
    bool ok = file && text_file_open(file, &(TextOrigin){.name = path, .encoding = queries->encoding}) &&
              queries_read_lines(queries, &(Lines){.name = path, read_some, file}, add_decoded_line);
    if (file)
        text_file_close(file);
    pool_free(&pool);
    return ok;
}

static bool read_files(Queries *queries, const char *const *paths, int count) {
    for (int i = 0; i < count; i++)
        if (!text_read_file(queries, paths[i]))
            return false;
    return true;
}

static void close_encoder(void *state) {
    text_codec_close(&((TextEncoder *)state)->codec);
}

const QueryReader text_queries = {read_files, text_read_line, sizeof(TextEncoder), close_encoder};
