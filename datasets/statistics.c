#include "datasets/statistics.h"

#include <math.h>

#include "core/base/notice.h"
#include "datasets/scan.h"

// A sample is [runs, channels, run]: a planar image is one long run for each channel, anything else many
// runs of one. Sums are taken around the first sample, so that a constant gives exactly zero.
typedef struct {
    const Split *split;
    bool bytes;
    int64_t runs, channels, run;
    double *origins, *sums, *squares; // [channels]
    bool started;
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
    double *restrict sums = state->sums, *restrict squares = state->squares;
    const int64_t channels = state->channels;
    for (int64_t row = 0; row < state->runs; row++)
        for (int64_t c = 0; c < channels; c++)
            for (int64_t i = (row * channels + c) * run; i < (row * channels + c + 1) * run; i++) {
                double value =
                    (bytes ? (double)((const uint8_t *)sample)[i] : (double)((const float *)sample)[i]) -
                    origins[c];
                sums[c] += value;
                squares[c] += value * value;
            }
}

static void add_sample(Sums *state, const void *sample) {
    for (int64_t c = 0; !state->started && !state->bytes && c < state->channels; c++)
        state->origins[c] = ((const float *)sample)[c * state->run];
    state->started = true;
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
    *normalisation = (Normalisation){count, POOL_NEW(pool, float, count), POOL_NEW(pool, float, count)};
    return normalisation->mean && normalisation->std;
}

static bool measure(Pool *pool, Sums state, ScanParts parts, Normalisation *statistics) {
    state.origins = POOL_NEW(pool, double, 3 * state.channels);
    if (!state.origins || !normalisation_allocate(pool, (int)state.channels, statistics))
        return false;
    state.sums = state.origins + state.channels;
    state.squares = state.sums + state.channels;
    if (!scan_source(state.split->source, parts, visit, &state))
        return false;
    double count = (double)state.split->count * (double)(state.runs * state.run),
           unit = state.bytes ? 255 : 1;
    for (int64_t c = 0, drowned = 0; c < state.channels; c++) {
        double shift = state.sums[c] / count,
               std = sqrt(fmax(state.squares[c] / count - shift * shift, 0)) / unit;
        statistics->mean[c] = (float)((state.origins[c] + shift) / unit);
        statistics->std[c] = std > 1e-30 ? (float)std : 1;
        if (fabs((double)statistics->mean[c]) > 0x1p21 * statistics->std[c] && !drowned++)
            note("%s: column %d (counting from 0) lies near %.6g and varies too little for 32-bit floats to "
                 "show; subtract its "
                 "mean before saving it",
                 parts == SCAN_INPUTS ? state.split->source->name : state.split->source->targets_name, (int)c,
                 statistics->mean[c]);
    }
    return true;
}

bool statistics_of_inputs(Pool *pool, const Split *split, Normalisation *statistics) {
    const SampleFormat *format = &split->source->format;
    int64_t channels = format->shape.dims[format->shape.rank - 1],
            places = shape_count(format->shape) / channels;
    bool planar = format->planar || channels == 1;
    return measure(
        pool, (Sums){split, format->dtype == DTYPE_U8, planar ? 1 : places, channels, planar ? places : 1},
        SCAN_INPUTS, statistics);
}

bool statistics_of_targets(Pool *pool, const Split *split, Normalisation *statistics) {
    return measure(pool, (Sums){split, false, 1, split->source->format.targets, 1}, SCAN_TARGETS, statistics);
}
