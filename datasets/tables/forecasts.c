#include "datasets/tables/forecasts.h"

#include <string.h>

typedef struct HeldRow {
    const char *name, *problem;
    const float *features;
    int64_t place; // in the timeline, where it ends a window; otherwise -1
} HeldRow;

bool held_rows_add(HeldRows *held, const Queries *queries, const char *name, bool read, Moment moment) {
    if (!read && error_last()->kind != ERROR_INPUT)
        return false;
    const HeldRow row = {.name = name ? pool_text(&held->pool, name) : NULL,
                         .problem = read ? NULL : pool_text(&held->pool, error_last()->message),
                         .features = pool_copy(&held->pool, queries_next_input(queries, 0),
                                               (size_t)query_values(queries->known, 1) * sizeof(float)),
                         .place = -1};
    moment.is_usable &= read;
    return (row.name || !name) && (row.problem || read) && row.features &&
           POOL_APPEND(&held->pool, held->rows, held->count, row) && timeline_add(&held->timeline, moment);
}

static bool add_query(const HeldRows *held, const Timeline *timeline, const HeldRow *row, Queries *queries) {
    const int64_t width = query_values(queries->known, 1);
    const char *name = row->name ? pool_text(&queries->pool, row->name) : NULL;
    for (int i = 0; !row->problem && i < queries->window; i++)
        memcpy(queries->history + i * width,
               held->rows[timeline_record(timeline, row->place - queries->window + 1 + i)].features,
               (size_t)width * sizeof(float));
    queries->held = queries->window - 1;
    return (name || !row->name) && queries_add(queries, name, !row->problem || refuse("%s", row->problem));
}

bool held_rows_answer(HeldRows *held, Queries *queries) {
    Timeline timeline;
    if (!timeline_finish(&held->timeline, NULL, &timeline))
        return false;
    for (int64_t i = 0; i < timeline.stretch_count; i++)
        for (int64_t place = timeline.stretches[i].places.begin + queries->window - 1;
             place < timeline.stretches[i].places.end; place++)
            held->rows[timeline_record(&timeline, place)].place = place;
    for (int i = 0; i < held->count; i++)
        if (!held->rows[i].problem && held->rows[i].place < 0)
            queries->total++;
        else if (!add_query(held, &timeline, &held->rows[i], queries))
            return false;
    return true;
}

void held_rows_free(HeldRows *held) {
    timeline_free(&held->timeline);
    pool_free(&held->pool);
    *held = (HeldRows){0};
}
