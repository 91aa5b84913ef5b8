#include "datasets/statistics.h"

#include <math.h>

#include "core/base/notice.h"
#include "datasets/cache.h"
#include "datasets/scan.h"

// A sample is [runs, channels, run]: a planar image is one long run for each channel, anything else many
// runs of one. Sums are taken around each channel's first value, so that a constant gives exactly zero.
typedef struct {
    const Split *split;
    ScanParts parts;
    bool bytes;
    int64_t runs, channels, run;
    double *origins, *sums, *squares, *missing; // [channels]
    int64_t unstarted;                          // channels without an origin
} Sums;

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

static inline void add_values(const Sums *state, const void *sample, bool bytes, int64_t run) {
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

static void add_sample(Sums *state, const void *sample) {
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
    Sums *state = context;
    const char *sample = piece->inputs ? piece->inputs : piece->targets;
    int64_t sample_bytes = state->runs * state->channels * state->run * (state->bytes ? 1 : 4);
    for (int64_t record = piece->records.begin; record < piece->records.end; record++, sample += sample_bytes)
        if (split_has(state->split, record))
            add_sample(state, sample);
    return true;
}

bool normalisation_allocate(Pool *pool, int count, Normalisation *normalisation) {
    float *values = POOL_NEW(pool, float, 2 * (int64_t)count);
    *normalisation = (Normalisation){count, values, values ? values + count : NULL};
    for (int i = 0; values && i < count; i++)
        normalisation->std[i] = 1;
    return values != NULL;
}

// result[2, channels] = the means, then the deviations.
static bool compute(const void *context, void *result) {
    Sums state = *(const Sums *)context;
    Pool pool = {0};
    state.origins = POOL_NEW(&pool, double, 4 * state.channels);
    if (!state.origins)
        return false;
    state.sums = state.origins + state.channels;
    state.squares = state.sums + state.channels;
    state.missing = state.squares + state.channels;
    for (; state.unstarted < state.channels; state.unstarted++)
        state.origins[state.unstarted] = NAN;
    bool ok = scan_source(state.split->source, state.parts, visit, &state);
    double count = (double)state.split->count * (double)(state.runs * state.run),
           unit = state.bytes ? 255 : 1;
    for (int64_t c = 0; c < state.channels; c++) {
        double present = count - state.missing[c], shift = present > 0 ? state.sums[c] / present : 0;
        double std = sqrt(fmax((state.squares[c] - present * shift * shift) / count, 0)) / unit;
        ((float *)result)[c] = present > 0 ? (float)((state.origins[c] + shift) / unit) : 0;
        ((float *)result)[state.channels + c] = std > 1e-30 ? (float)std : 1;
    }
    pool_free(&pool);
    return ok;
}

static bool measure(Pool *pool, Sums state, Normalisation *statistics) {
    return normalisation_allocate(pool, (int)state.channels, statistics) &&
           cache_recall(state.split, "statistics 1", state.parts, compute, &state, statistics->mean,
                        2 * state.channels * (int64_t)sizeof(float));
}

bool statistics_of_inputs(Pool *pool, const Split *split, Normalisation *statistics) {
    const SampleFormat *format = &split->source->format;
    int64_t channels = format->shape.dims[format->shape.rank - 1],
            places = shape_count(format->shape) / channels;
    bool planar = format->planar || channels == 1;
    return measure(pool,
                   (Sums){split, SCAN_INPUTS, format->dtype == DTYPE_U8, planar ? 1 : places, channels,
                          planar ? places : 1},
                   statistics);
}

bool statistics_of_targets(Pool *pool, const Split *split, Normalisation *statistics) {
    return measure(pool, (Sums){split, SCAN_TARGETS, false, 1, split->source->format.targets, 1}, statistics);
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
