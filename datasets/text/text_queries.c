#include "datasets/text/text_queries.h"

#include "datasets/text/vocabulary.h"
#include "datasets/text_stream.h"

// A language model goes on from the end of a text, and a classifier was trained on the starts.
bool text_add_query(Queries *queries, const char *name, const char *text) {
    const Preprocessing *known = queries->known;
    TextEncoder *encoder = queries->state;
    int32_t *tokens = (void *)queries_next_input(queries);
    if (!encoder->index && !((encoder->index = POOL_NEW(&encoder->pool, Dictionary, 1)) &&
                             vocabulary_index(&encoder->pool, &known->vocabulary, encoder->index)))
        return false;
    int count = vocabulary_encode(encoder->index, known->tokens, text, known->shape.dims[1],
                                  known->predicts_tokens, tokens);
    for (int i = count; count >= 0 && i < known->shape.dims[1]; i++)
        tokens[i] = i ? -1 : 0; // an empty text is one unknown token
    return queries_add(queries, name, count >= 0);
}

bool text_read_line(Queries *queries, char *line) {
    return text_add_query(queries, NULL, line);
}

static bool read_stream(void *stream, char *into, int64_t room, int64_t *bytes) {
    return text_stream_read(stream, into, room, bytes);
}

bool text_read_file(Queries *queries, const char *path) {
    Pool pool = {0};
    TextStream *stream = POOL_NEW(&pool, TextStream, 1);
    bool ok = stream && text_stream_open(stream, path) &&
              queries_read_lines(queries, &(Lines){.name = path, read_stream, stream}, text_read_line);
    if (stream)
        text_stream_close(stream);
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
    pool_free(&((TextEncoder *)state)->pool);
}

const Asker text_asker = {read_files, text_read_line, sizeof(TextEncoder), close_encoder};
