#include "datasets/text/text_queries.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "datasets/text/vocabulary.h"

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

static bool read_line(Queries *queries, char *line) {
    return text_add_query(queries, NULL, line);
}

static bool read_files(Queries *queries, const char *const *paths, int count) {
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        Lines lines = {open(paths[i], O_RDONLY | O_CLOEXEC), paths[i]};
        ok = (lines.descriptor >= 0 || refuse("cannot open %s: %s", paths[i], strerror(errno))) &&
             queries_read_lines(queries, &lines, read_line);
        if (lines.descriptor >= 0)
            close(lines.descriptor);
    }
    return ok;
}

static void close_encoder(void *state) {
    pool_free(&((TextEncoder *)state)->pool);
}

const Asker text_asker = {read_files, read_line, sizeof(TextEncoder), close_encoder};
