#include "datasets/dataset/series.h"

#include <string.h>

#include "datasets/dataset/split.h"

const Option series_options[] = {
    {OPTION(SeriesSettings, window, read_int), NULL, "makes a sample of this many rows in a row", .min = 1,
     .max = 1 << 20},
    {OPTION(SeriesSettings, horizon, read_int), "1", "rows from a window's last to the one with its target",
     .max = 1 << 30},
    {OPTION(SeriesSettings, stride, read_int), "1", "rows from one window to the next", .min = 1},
    {0},
};

typedef struct {
    Source source;
    const Source *rows;
    int64_t first_row;
    SeriesSettings settings;
} Series;

// Windows that overlap are cut from one read. The input has all of a window's rows, and any other field that
// of its target.
static bool read_some(const Series *series, Range windows, void *const *to) {
    const SeriesSettings *settings = &series->settings;
    const Source *rows = series->rows;
    const int64_t count = windows.end - windows.begin, starts = (count - 1) * settings->stride + 1,
                  first = series->first_row + windows.begin * settings->stride,
                  first_target = first + settings->window - 1 + settings->horizon;
    Pool pool = {0};
    void *inputs[MOST_FIELDS] = {0}, *others[MOST_FIELDS] = {0};
    bool ok = true;
    for (int field = 0; ok && field < schema_count(&rows->schema); field++) {
        void **buffer = field ? &others[field] : inputs;
        *buffer = POOL_NEW(&pool, char,
                           (field ? starts : starts - 1 + settings->window) *
                               field_bytes(&rows->schema.fields[field]));
        ok = *buffer != NULL;
    }
    ok = ok && rows->read(rows, (Range){first, first + starts - 1 + settings->window}, inputs) &&
         rows->read(rows, (Range){first_target, first_target + starts}, others);
    for (int field = 0; ok && field < schema_count(&rows->schema); field++) {
        const int64_t row_bytes = field_bytes(&rows->schema.fields[field]),
                      bytes = field_bytes(&series->source.schema.fields[field]);
        const char *from = field ? others[field] : *inputs;
        for (int64_t i = 0; to[field] && i < count; i++)
            memcpy((char *)to[field] + i * bytes, from + i * settings->stride * row_bytes, (size_t)bytes);
    }
    pool_free(&pool);
    return ok;
}

static bool read_windows(const Source *source, Range windows, void *const *to) {
    enum { ROWS_AT_ONCE = 4096 };
    const Series *series = (const Series *)source;
    const int64_t at_once = series->settings.stride > series->settings.window
                                ? 1
                                : max64(1, ROWS_AT_ONCE / series->settings.stride);
    for (int64_t first = windows.begin; first < windows.end; first += at_once) {
        void *moved[MOST_FIELDS];
        fields_advance(&source->schema, to, first - windows.begin, moved);
        if (!read_some(series, (Range){first, min64(first + at_once, windows.end)}, moved))
            return false;
    }
    return true;
}

bool series_of_split(Pool *pool, const SeriesSettings *series, Split *split) {
    const Source *rows = split->source;
    Series *own = POOL_NEW(pool, Series, 1);
    if (!own)
        return false;
    *own = (Series){.source = {.name = rows->name,
                               .count = series_windows(series, split->count),
                               .schema = rows->schema,
                               .read = read_windows},
                    .rows = rows,
                    .first_row = split_first(split),
                    .settings = *series};
    Field *input = own->source.schema.fields;
    input->shape = (Shape)DIMS(1, series->window, field_width(input));
    if (!own->source.count)
        return refuse("%s leaves %s rows for a split, but one window with its target needs %s; lower "
                      "data.window or data.val",
                      rows->name, format_count(split->count).text, format_count(series_rows(series, 1)).text);
    return shape_check_size(input->shape) && split_whole(pool, &own->source, split);
}
