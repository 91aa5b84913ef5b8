#include "datasets/dataset/series.h"

#include <math.h>
#include <string.h>

#include "datasets/dataset/split.h"

const Option series_options[] = {
    {OPTION(SeriesSettings, window, read_int), NULL, "makes a sample of this many rows in a row", .min = 1,
     .max = 1 << 20},
    {OPTION(SeriesSettings, horizon, read_int), "1", "rows from a window's last to the one with its target",
     .max = 1 << 30},
    {OPTION(SeriesSettings, forecast, read_int), "1", "how many rows to predict, from that one on", .min = 1,
     .max = 1 << 16},
    {OPTION(SeriesSettings, stride, read_int), "1", "rows from one window to the next", .min = 1},
    {OPTION(SeriesSettings, time, read_text), NULL,
     "a table's column that orders the rows, or none; found by default"},
    {0},
};

// The rows that this many windows and their targets cover.
static int64_t rows_for(const SeriesSettings *series, int64_t windows) {
    return (windows - 1) * series->stride + series->window + series->horizon + series->forecast - 1;
}

static int64_t windows_in(const SeriesSettings *series, Range places) {
    const int64_t spare = places.end - places.begin - rows_for(series, 1);
    return spare < 0 ? 0 : spare / series->stride + 1;
}

typedef struct {
    Stretch *items;
    int count;
} Stretches;

// The timeline's, cut wherever a row is no member.
static bool find_stretches(Pool *pool, const Split *split, Stretches *found) {
    const Timeline *timeline = split->source->timeline;
    const Stretch whole = {{0, split->source->count}};
    *found = (Stretches){0};
    for (int64_t i = 0; i < (timeline ? timeline->stretch_count : 1); i++) {
        const Stretch *stretch = timeline ? &timeline->stretches[i] : &whole;
        for (int64_t begin = stretch->places.begin, end = begin; begin < stretch->places.end; begin = ++end) {
            while (end < stretch->places.end && split_has(split, timeline_record(timeline, end)))
                end++;
            if (end > begin &&
                !POOL_APPEND(pool, found->items, found->count, ((Stretch){{begin, end}, stretch->group})))
                return false;
        }
    }
    return true;
}

// `to` may be NULL.
static void move_places(Split *from, Split *to, Range places) {
    for (int64_t place = places.begin; place < places.end; place++)
        if (split_has(from, timeline_record(from->source->timeline, place)))
            split_move(from, to, timeline_record(from->source->timeline, place));
}

void series_drop_unusable(Split *rows) {
    const Timeline *timeline = rows->source->timeline;
    for (int64_t i = 0; timeline && i <= timeline->stretch_count; i++)
        move_places(
            rows, NULL,
            (Range){i ? timeline->stretches[i - 1].places.end : 0,
                    i < timeline->stretch_count ? timeline->stretches[i].places.begin : rows->source->count});
}

static int64_t count_windows(const SeriesSettings *series, const Stretch *first, const Stretch *end) {
    int64_t windows = 0;
    for (; first < end; first++)
        windows += windows_in(series, first->places);
    return windows;
}

static void keep_first(const SeriesSettings *series, int64_t windows, Stretches *stretches, Split *train) {
    for (Stretch *stretch = stretches->items; stretch < stretches->items + stretches->count; stretch++) {
        if (windows_in(series, stretch->places) < windows) {
            windows -= windows_in(series, stretch->places);
            continue;
        }
        stretch->places.end = stretch->places.begin + rows_for(series, windows);
        stretches->count = (int)(stretch - stretches->items) + 1;
        move_places(train, NULL, (Range){stretch->places.end, train->source->count});
    }
}

// The place from which a group has this many windows. `*left` gets those that lie wholly before it.
static int64_t find_tail(const SeriesSettings *series, const Stretch *first, const Stretch *end,
                         int64_t windows, int64_t *left) {
    const Stretch *stretch = end - 1;
    for (; windows_in(series, stretch->places) < windows; stretch--)
        windows -= windows_in(series, stretch->places);
    const int64_t cut = stretch->places.end - rows_for(series, windows);
    *left = count_windows(series, first, stretch) + windows_in(series, (Range){stretch->places.begin, cut});
    return cut;
}

// A group that is too short for both goes whole to the side that needs it.
static bool hold_out_tails(const SeriesSettings *series, double fraction, Stretches stretches, Split *train,
                           Split *val) {
    const Stretch *const last = stretches.items + stretches.count;
    int64_t all = 0, held = 0, trained = 0;
    for (const Stretch *first = stretches.items, *end = first; first < last; first = end) {
        while (end < last && end->group == first->group)
            end++;
        const int64_t windows = count_windows(series, first, end),
                      wanted = max64(1, llround(fraction * (double)windows));
        int64_t left = 0;
        const int64_t cut = windows ? find_tail(series, first, end, wanted, &left) : 0;
        all += windows;
        if (left || (trained && (double)held < fraction * (double)all)) {
            move_places(train, val, (Range){left ? cut : first->places.begin, end[-1].places.end});
            held += left ? wanted : windows;
            trained += left;
        } else {
            trained += windows;
        }
    }
    return held || !all ||
           refuse("%s is too short to hold out %s of its %s windows and still train on one; set this to 0, "
                  "or make the windows shorter",
                  train->source->name, format_count(max64(1, llround(fraction * (double)all))).text,
                  format_count(all).text);
}

bool series_hold_out(Pool *pool, const SeriesSettings *series, SeriesHoldOut how, Split *train, Split *val) {
    Stretches stretches;
    if (!find_stretches(pool, train, &stretches))
        return false;
    if (how.limit && how.limit < count_windows(series, stretches.items, stretches.items + stretches.count))
        keep_first(series, how.limit, &stretches, train);
    return how.fraction == 0 ||
           (split_empty(pool, train, val) && hold_out_tails(series, how.fraction, stretches, train, val));
}

typedef struct {
    Source source;
    const Source *rows;
    SeriesSettings settings;
    Stretches stretches;
    int64_t *first_windows; // of each stretch, and then their count
} Series;

// Rows that lie side by side are read at once.
static bool read_places(const Source *rows, Range places, void *const *to) {
    for (int64_t begin = places.begin, end = begin; begin < places.end; begin = end) {
        const int64_t first = timeline_record(rows->timeline, begin);
        while (end < places.end && timeline_record(rows->timeline, end) == first + end - begin)
            end++;
        void *moved[MOST_FIELDS] = {0};
        fields_advance(&rows->schema, to, begin - places.begin, moved);
        if (!rows->read(rows, (Range){first, first + end - begin}, moved))
            return false;
    }
    return true;
}

// Windows that overlap are cut from one read. The input has all of a window's rows, and any other field
// starts at the row of its target.
static bool read_some(const Series *series, int64_t first, int64_t count, void *const *to) {
    const SeriesSettings *settings = &series->settings;
    const Schema *row = &series->rows->schema;
    const int64_t last_start = (count - 1) * settings->stride,
                  first_target = first + settings->window - 1 + settings->horizon;
    Pool pool = {0};
    void *inputs[MOST_FIELDS] = {0}, *others[MOST_FIELDS] = {0};
    bool ok = true;
    for (int field = 0; ok && field < schema_count(row); field++) {
        void **buffer = field ? &others[field] : inputs;
        *buffer = POOL_NEW(&pool, char,
                           (last_start + (field ? settings->forecast : settings->window)) *
                               field_bytes(&row->fields[field]));
        ok = *buffer != NULL;
    }
    ok = ok && read_places(series->rows, (Range){first, first + last_start + settings->window}, inputs) &&
         read_places(series->rows, (Range){first_target, first_target + last_start + settings->forecast},
                     others);
    for (int field = 0; ok && field < schema_count(row); field++) {
        const int64_t row_bytes = field_bytes(&row->fields[field]),
                      bytes = field_bytes(&series->source.schema.fields[field]);
        const char *from = field ? others[field] : *inputs;
        for (int64_t i = 0; to[field] && i < count; i++)
            memcpy((char *)to[field] + i * bytes, from + i * settings->stride * row_bytes, (size_t)bytes);
    }
    pool_free(&pool);
    return ok;
}

static int stretch_of(const Series *series, int64_t window) {
    int low = 0;
    for (int high = series->stretches.count; high - low > 1;) {
        const int middle = (low + high) / 2;
        if (series->first_windows[middle] <= window)
            low = middle;
        else
            high = middle;
    }
    return low;
}

// The place of a window's first row.
static int64_t start_of(const Series *series, int stretch, int64_t window) {
    return series->stretches.items[stretch].places.begin +
           (window - series->first_windows[stretch]) * series->settings.stride;
}

static bool read_windows(const Source *source, Range windows, void *const *to) {
    enum { ROWS_AT_ONCE = 4096 };
    const Series *series = (const Series *)source;
    const int64_t stride = series->settings.stride,
                  at_once = stride > series->settings.window ? 1 : max64(1, ROWS_AT_ONCE / stride);
    for (int64_t first = windows.begin, count = 0; first < windows.end; first += count) {
        const int stretch = stretch_of(series, first);
        void *moved[MOST_FIELDS] = {0};
        count = min64(at_once, min64(windows.end, series->first_windows[stretch + 1]) - first);
        fields_advance(&source->schema, to, first - windows.begin, moved);
        if (!read_some(series, start_of(series, stretch, first), count, moved))
            return false;
    }
    return true;
}

// A window goes by its last row, as it does in `predict`.
static bool name_window(const Source *source, int64_t window, Pool *pool, SampleName *name) {
    const Series *series = (const Series *)source;
    const int64_t place = start_of(series, stretch_of(series, window), window) + series->settings.window - 1;
    return source_name(series->rows, timeline_record(series->rows->timeline, place), pool, name);
}

static bool shape_windows(const SeriesSettings *series, Schema *schema) {
    schema->fields->shape = (Shape)DIMS(1, series->window, field_width(schema->fields));
    for (Field *target = &schema->fields[1];
         series->forecast > 1 && target <= &schema->fields[schema->targets]; target++) {
        if (target->codec.kind != CODEC_NORMALISER)
            return refuse("data.forecast is for numbers, but the model predicts classes; set loss: mse");
        if (!shape_check_size((Shape)DIMS(1, series->forecast, field_width(target))))
            return false;
        target->shape.dims[1] *= series->forecast;
    }
    return shape_check_size(schema->fields->shape);
}

bool series_of_split(Pool *pool, const SeriesSettings *series, Split *split) {
    const Source *rows = split->source;
    Series *own = POOL_NEW(pool, Series, 1);
    if (!own)
        return false;
    *own = (Series){.source = {.name = rows->name,
                               .schema = rows->schema,
                               .read = read_windows,
                               .name_record = name_window},
                    .rows = rows,
                    .settings = *series};
    if (!find_stretches(pool, split, &own->stretches) ||
        !(own->first_windows = POOL_NEW(pool, int64_t, own->stretches.count + 1)))
        return false;
    int64_t longest = 0;
    for (int i = 0; i < own->stretches.count; i++) {
        const Range places = own->stretches.items[i].places;
        own->first_windows[i + 1] = own->source.count += windows_in(series, places);
        longest = max64(longest, places.end - places.begin);
    }
    if (!own->source.count)
        return refuse("%s leaves %s rows%s for a split, but one window with its target needs %s; lower "
                      "data.window or data.val",
                      rows->name, format_count(longest).text,
                      own->stretches.count > 1 ? " without a break" : "",
                      format_count(rows_for(series, 1)).text);
    return shape_windows(series, &own->source.schema) && split_whole(pool, &own->source, split);
}

// Each row ahead has the same scale, and a column's name with how far ahead it is.
static bool repeat_codec(Pool *pool, const SeriesSettings *series, Codec *codec) {
    const Codec row = *codec;
    const int width = row.scale.count, count = width * series->forecast;
    codec->names = (Names){POOL_NEW(pool, const char *, count), row.names.count ? count : 0};
    codec->means = POOL_NEW(pool, float, count);
    if (!codec->names.names || !codec->means || !normalisation_allocate(pool, count, &codec->scale))
        return false;
    for (int i = 0; i < count; i++) {
        codec->means[i] = row.means[i % width];
        codec->scale.mean[i] = row.scale.mean[i % width];
        codec->scale.std[i] = row.scale.std[i % width];
        if (row.names.count && !(codec->names.names[i] = pool_format(
                                     pool, "%s+%d", row.names.names[i % width], series->horizon + i / width)))
            return false;
    }
    return true;
}

bool series_schema_of_windows(Pool *pool, const SeriesSettings *series, Schema *schema) {
    if (!shape_windows(series, schema))
        return false;
    for (int target = 0; series->forecast > 1 && target < schema->targets; target++)
        if (!repeat_codec(pool, series, &schema->fields[1 + target].codec))
            return false;
    return true;
}

void series_schema_of_rows(const SeriesSettings *series, Schema *schema) {
    if (!series->window || schema->fields->shape.rank != 3)
        return;
    schema->fields->shape = (Shape)DIMS(1, field_width(schema->fields));
    for (Field *target = &schema->fields[1];
         series->forecast > 1 && target <= &schema->fields[schema->targets]; target++)
        if (target->codec.kind == CODEC_NORMALISER && field_width(target) % series->forecast == 0) {
            target->codec.scale.count = target->shape.dims[1] /= series->forecast;
            target->codec.names = (Names){0};
        }
}
