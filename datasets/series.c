#include "datasets/series.h"

#include <string.h>

#include "datasets/split.h"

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

// Windows that overlap are cut from one read.
static bool read_some(const Series *series, Range windows, char *inputs, char *targets) {
    const SeriesSettings *settings = &series->settings;
    const Source *rows = series->rows;
    const int64_t row_size = input_bytes(&rows->format), target_size = target_bytes(&rows->format),
                  count = windows.end - windows.begin;
    const int64_t first = series->first_row + windows.begin * settings->stride,
                  starts = (count - 1) * settings->stride + 1,
                  first_target = first + settings->window - 1 + settings->horizon;
    Pool pool = {0};
    char *values = POOL_NEW(&pool, char, (starts - 1 + settings->window) * row_size),
         *answers = POOL_NEW(&pool, char, starts *target_size);
    bool ok =
        values && answers &&
        (!inputs || rows->read(rows, (Range){first, first + starts - 1 + settings->window}, values, NULL)) &&
        (!targets || rows->read(rows, (Range){first_target, first_target + starts}, NULL, answers));
    for (int64_t i = 0; ok && i < count; i++) {
        if (inputs)
            memcpy(inputs + i * settings->window * row_size, values + i * settings->stride * row_size,
                   (size_t)(settings->window * row_size));
        if (targets)
            memcpy(targets + i * target_size, answers + i * settings->stride * target_size,
                   (size_t)target_size);
    }
    pool_free(&pool);
    return ok;
}

static bool read_windows(const Source *source, Range windows, void *inputs, void *targets) {
    enum { ROWS_AT_ONCE = 4096 };
    const Series *series = (const Series *)source;
    const int64_t at_once = series->settings.stride > series->settings.window
                                ? 1
                                : max64(1, ROWS_AT_ONCE / series->settings.stride);
    for (int64_t first = windows.begin; first < windows.end; first += at_once)
        if (!read_some(
                series, (Range){first, min64(first + at_once, windows.end)},
                inputs ? (char *)inputs + (first - windows.begin) * input_bytes(&source->format) : NULL,
                targets ? (char *)targets + (first - windows.begin) * target_bytes(&source->format) : NULL))
            return false;
    return true;
}

bool series_of_split(Pool *pool, const SeriesSettings *series, Split *split) {
    const Source *rows = split->source;
    Series *own = POOL_NEW(pool, Series, 1);
    if (!own)
        return false;
    *own = (Series){{rows->name, rows->targets_name, series_windows(series, split->count), rows->format,
                     rows->classes, .read = read_windows},
                    rows,
                    split_first(split),
                    *series};
    own->source.format.shape = (Shape)DIMS(1, series->window, rows->format.shape.dims[1]);
    if (!own->source.count)
        return refuse("%s leaves %s rows for a split, but one window with its target needs %s; lower "
                      "data.window or data.val",
                      rows->name, format_count(split->count).text, format_count(series_rows(series, 1)).text);
    const int32_t *class_map = split->class_map;
    bool ok = shape_check_size(own->source.format.shape) && split_whole(pool, &own->source, split);
    split->class_map = class_map;
    return ok;
}
