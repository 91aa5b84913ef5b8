#include "datasets/queries.h"

#include <string.h>

bool queries_add(Queries *queries, const char *name, bool read) {
    if (!read && error_last()->kind != ERROR_INPUT)
        return false;
    const char *problem = read ? NULL : pool_format(&queries->pool, "%s", error_last()->message);
    if (!read)
        memset(queries_next_input(queries), 0, (size_t)shape_count(queries->known->shape) * sizeof(float));
    queries->items[queries->count++] = (Query){++queries->total, name, problem};
    return (read || problem) && (queries->count < queries->capacity || queries_flush(queries));
}

bool queries_flush(Queries *queries) {
    bool ok = !queries->count || queries->answer(queries);
    queries->count = 0;
    pool_free(&queries->pool);
    return ok;
}
