#include "datasets/common/statistics.h"

#include <float.h>
#include <math.h>

#include "core/base/notice.h"
#include "core/data/quantiles.h"
#include "datasets/cache/cache.h"
#include "datasets/common/scan.h"

// A sample is [runs, channels, run]: a planar image is one long run for each channel, anything else many
// runs of one. Sums are taken around each channel's first value, so that a constant gives exactly zero.
typedef struct {
    const Split *split;
    int field;
    bool bytes;
    int64_t runs, channels, run;
    double *origins, *sums, *squares, *missing; // [channels]
    int64_t unstarted;                          // channels without an origin
} Moments;

static void add_byte_run(const uint8_t *values, int64_t count, double *sum, double *square) {
    enum { LONGEST = 1 << 16 }; // for 32-bit sums, which are exact and vectorise
    for (int64_t start = 0; start < count; start += LONGEST) {
        uint32_t part = 0, part_square = 0;
        for (int64_t i = start; i < min64(count, start + LONGEST); i++) {
            part += values[i];
            part_square += (uint16_t)(values[i] * values[i]);
        }
        *sum += part;
        *square += part_square;
    }
}

static inline void add_values(const Moments *state, const void *sample, bool bytes, int64_t run) {
    const double *restrict origins = state->origins;
    double *restrict sums = state->sums, *restrict squares = state->squares,
                     *restrict missing = state->missing;
    const int64_t channels = state->channels;
    for (int64_t row = 0; row < state->runs; row++)
        for (int64_t c = 0; c < channels; c++)
            for (int64_t i = (row * channels + c) * run; i < (row * channels + c + 1) * run; i++) {
                double value =
                    (bytes ? (double)((const uint8_t *)sample)[i] : (double)((const float *)sample)[i]) -
                    origins[c];
                missing[c] += isnan(value) ? 1 : 0;
                value = isnan(value) ? 0 : value;
                sums[c] += value;
                squares[c] += value * value;
            }
}

static void add_sample(Moments *state, const void *sample) {
    for (int64_t c = 0; state->unstarted && c < state->channels; c++)
        if (isnan(state->origins[c])) {
            state->origins[c] = state->bytes ? 0 : ((const float *)sample)[c * state->run];
            state->unstarted -= !isnan(state->origins[c]);
        }
    if (state->bytes && state->run > 1)
        for (int64_t c = 0; c < state->channels; c++)
            add_byte_run((const uint8_t *)sample + c * state->run, state->run, &state->sums[c],
                         &state->squares[c]);
    else if (state->bytes)
        add_values(state, sample, true, 1);
    else if (state->run == 1)
        add_values(state, sample, false, 1);
    else
        add_values(state, sample, false, state->run);
}

static bool visit(void *context, const Piece *piece) {
    Moments *state = context;
    const char *sample = piece->fields[state->field];
    int64_t sample_bytes = state->runs * state->channels * state->run * (state->bytes ? 1 : 4);
    for (int64_t record = piece->records.begin; record < piece->records.end; record++, sample += sample_bytes)
        if (split_has(state->split, record))
            add_sample(state, sample);
    return true;
}

// result[2, channels] = the means, then the deviations.
static bool compute(const void *context, void *result) {
    Moments state = *(const Moments *)context;
    Pool pool = {0};
    state.origins = POOL_NEW(&pool, double, 4 * state.channels);
    if (!state.origins)
        return false;
    state.sums = state.origins + state.channels;
    state.squares = state.sums + state.channels;
    state.missing = state.squares + state.channels;
    for (; state.unstarted < state.channels; state.unstarted++)
        state.origins[state.unstarted] = NAN;
    bool ok = scan_source(state.split->source, only_field(state.field), visit, &state);
    double count = (double)state.split->count * (double)(state.runs * state.run),
           unit = state.bytes ? 255 : 1;
    for (int64_t c = 0; c < state.channels; c++) {
        double present = count - state.missing[c], shift = present > 0 ? state.sums[c] / present : 0;
        double counted = state.field < state.split->source->schema.inputs ? count : present;
        double std = sqrt(fmax((state.squares[c] - present * shift * shift) / counted, 0)) / unit;
        ((float *)result)[c] = present > 0 ? (float)((state.origins[c] + shift) / unit) : 0;
        ((float *)result)[state.channels + c] = std > 1e-30 ? (float)std : 1;
    }
    pool_free(&pool);
    return ok;
}

bool statistics_of_field(Pool *pool, const Split *split, int field, Normalisation *statistics) {
    const Field *own = &split->source->schema.fields[field];
    const int64_t channels = field_width(own), places = shape_count(own->shape) / channels;
    const bool planar = own->planar || channels == 1;
    const Moments state = {.split = split,
                           .field = field,
                           .bytes = own->dtype == DTYPE_U8,
                           .runs = planar ? 1 : places,
                           .channels = channels,
                           .run = planar ? places : 1};
    return normalisation_allocate(pool, (int)channels, statistics) &&
           cache_recall(split, "statistics 1", only_field(field), compute, &state, statistics->mean,
                        2 * channels * (int64_t)sizeof(float));
}

bool statistics_make_robust(const Split *split, int field, Normalisation *statistics) {
    Pool pool = {0};
    const SortedColumn *columns = sort_columns(&pool, split, field);
    for (int c = 0; columns && c < statistics->count; c++) {
        if (!columns[c].count)
            continue;
        const double spread = column_quantile(columns[c], 0.75) - column_quantile(columns[c], 0.25);
        statistics->mean[c] = (float)column_quantile(columns[c], 0.5);
        statistics->std[c] = spread > 1e-30 && spread < FLT_MAX ? (float)spread : statistics->std[c];
    }
    pool_free(&pool);
    return columns != NULL;
}

void note_lost_digits(const char *path, const Normalisation *statistics, const char *const *names) {
    for (int c = 0; c < statistics->count; c++)
        if (fabs((double)statistics->mean[c]) > 0x1p21 * statistics->std[c]) {
            note("%s: column %.100s%s lies near %.6g and varies too little for 32-bit floats to show; "
                 "subtract its mean before saving it",
                 path, names ? names[c] : format_count(c).text, names ? "" : " (counting from 0)",
                 statistics->mean[c]);
            return;
        }
}
