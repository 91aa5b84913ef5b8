#include "datasets/common/queries.h"

#include <string.h>

// Moves a whole window to the batch. Where there is none yet, a line still gets an answer, which says so.
static bool slide_window(Queries *queries, bool *read) {
    const int64_t row = query_values(queries->known, 1), size = queries->window * row;
    queries->held = *read ? queries->held + 1 : 0;
    if (*read && queries->held < queries->window) {
        *read = refuse("a window needs %d more row%s", queries->window - queries->held,
                       queries->window - queries->held > 1 ? "s" : "");
        return queries->line > 0;
    }
    memcpy(queries->records + queries->count * size, queries->history, (size_t)size * sizeof(float));
    memmove(queries->history, queries->history + row, (size_t)(size - row) * sizeof(float));
    queries->held -= *read;
    return true;
}

// Zeros, or all padding.
static void blank_record(const Queries *queries) {
    const Schema *known = queries->known;
    const int64_t rows = max64(queries->window, 1);
    float *to = queries->records + queries->count * rows * query_values(known, known->inputs);
    for (const Field *input = known->fields; input < known->fields + known->inputs; input++) {
        memset(to, input->dtype == DTYPE_I32 ? -1 : 0,
               (size_t)(rows * shape_count(input->shape)) * sizeof *to);
        to += shape_count(input->shape);
    }
}

bool queries_add(Queries *queries, const char *name, bool read) {
    if (!read && error_last()->kind != ERROR_INPUT)
        return false;
    queries->total++;
    if (queries->window && !slide_window(queries, &read))
        return true;
    const char *problem = read ? NULL : pool_text(&queries->pool, error_last()->message);
    if (!read)
        blank_record(queries);
    Query *query = &queries->items[queries->count++];
    *query = (Query){.number = queries->total,
                     .name = name,
                     .tokens = queries->next_tokens,
                     .problem = problem,
                     .photo = query->photo,
                     .truths = query->truths};
    return (read || problem) && (queries->count < queries->capacity || queries_flush(queries));
}

bool queries_read_lines(Queries *queries, Lines *lines, bool (*read_line)(Queries *queries, char *line)) {
    bool ok = true;
    for (LineStatus status = LINE_READ; ok && (status = lines_next(lines)) != LINE_END;) {
        queries->line++;
        ok = status == LINE_READ ? read_line(queries, lines->line)
                                 : status == LINE_BAD && queries_add(queries, NULL, false);
        ok = ok && (lines_are_waiting(lines) || queries_flush(queries));
    }
    lines_free(lines);
    return ok;
}

bool queries_flush(Queries *queries) {
    bool ok = !queries->count || queries->answer(queries);
    queries->count = 0;
    pool_free(&queries->pool);
    return ok;
}
