#include "datasets/text/text_queries.h"

#include "datasets/cache/text_file.h"
#include "datasets/text/vocabulary.h"

// A language model goes on from the end of a text, and a classifier was trained on the starts.
bool text_add_query(Queries *queries, const char *name, const char *text) {
    const int place = schema_tokens(queries->known);
    const Field *input = &queries->known->fields[place];
    TextEncoder *encoder = queries->state;
    int32_t *tokens = (void *)queries_next_input(queries, place);
    if (!encoder->index && !((encoder->index = POOL_NEW(&encoder->pool, Dictionary, 1)) &&
                             vocabulary_index(&encoder->pool, &input->codec.names, encoder->index)))
        return false;
    int count = vocabulary_encode(encoder->index, input->codec.tokens, text, field_width(input),
                                  schema_predicts_next(queries->known), tokens);
    for (int i = count; count >= 0 && i < field_width(input); i++)
        tokens[i] = i ? -1 : 0; // an empty text is one unknown token
    return queries_add(queries, name, count >= 0);
}

bool text_read_line(Queries *queries, char *line) {
    return text_add_query(queries, NULL, line);
}

static bool read_some(void *file, char *into, int64_t room, int64_t *bytes) {
    return text_file_read(file, into, room, bytes);
}

bool text_read_file(Queries *queries, const char *path) {
    Pool pool = {0};
    TextFile *file = POOL_NEW(&pool, TextFile, 1);
    bool ok = file && text_file_open(file, path) &&
              queries_read_lines(queries, &(Lines){.name = path, read_some, file}, text_read_line);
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
    pool_free(&((TextEncoder *)state)->pool);
}

const QueryReader text_queries = {read_files, text_read_line, sizeof(TextEncoder), close_encoder};
