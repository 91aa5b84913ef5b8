// Depthwise convolution, and groups too narrow to fill a vector, in all three directions. Each lane is a
// channel of the result. For one vector of those and a band of lines, the source is first copied into the
// cache as
//
//     padded[lines, columns, channels of a group]
//
// where each lane has the values of its own group. Every term of a sum is then one load at a fixed offset,
// whatever the kernel, stride, dilation and padding.
#include "kernels/cpu/simd/column_sums.h"
#include "kernels/cpu/simd/lookahead.h"
#include "kernels/cpu/simd/stencil.h"

enum {
    SUMS = 9, // at once: pixels, or in the weight gradient terms
    BAND_VALUES = 32 * 1024,
    MOST_PADDED = 1 << 22,
    WIDEST_GROUP = 15,
};

// Offsets in floats. Those into `padded` go on past their count, with zeros, to a multiple of SUMS.
typedef struct {
    int *terms, term_count; // [taps, channels of a group]
    int *pixels, *results;  // of a whole band
    int first_term;         // among the packed weights
} Offsets;

typedef struct {
    Stencil stencil;
    Offsets *offsets; // of each phase
    int origin[2];    // of `padded`, in the source
    int reach, width; // lines that one line of the result reads, and columns of `padded`
    Chunks lines;     // of one sample, in bands
    int64_t bands, lots, slices, vectors, terms;
    int threads;
    int64_t scratch, scratch_size, padded_size; // for each thread: `padded`, and a band of dy
    int64_t weights; // [vectors, terms, LANES]; for their gradient, one more term for the bias, and each
                     // lot's own
} Plan;

typedef struct {
    const Plan *plan;
    const ConvOperands *data;
} Job;

// sums[i] = the sum over k of factors[k] * padded[own[i] + offsets[k]]
SPECIALISED void correlate(Vec sums[SUMS], const float *padded, const int *own, const float *factors,
                           const int *offsets, int64_t count) {
    const float *starts[SUMS];
    UNROLLED
    for (int i = 0; i < SUMS; i++)
        starts[i] = padded + own[i];
    for (int64_t k = 0; k < count; k++) {
        Vec factor = load(factors + k * LANES);
        UNROLLED
        for (int i = 0; i < SUMS; i++)
            sums[i] += factor * load(starts[i] + offsets[k]);
    }
}

// Where the lanes of one vector find their groups in a pixel of the source.
typedef struct {
    IntVec starts;
    int first, span;
} Groups;

static Groups groups_of(const Stencil *stencil, int64_t vector) {
    Groups groups = {.first = (int)(vector * LANES) / stencil->result.group * stencil->source.group};
    for (int lane = 0; lane < LANES; lane++) {
        int channel = (int)min64(vector * LANES + lane, stencil->result.channels - 1);
        groups.starts[lane] = channel / stencil->result.group * stencil->source.group - groups.first;
    }
    groups.span = groups.starts[LANES - 1] + stencil->source.group;
    return groups;
}

static void spread_pixels(const Stencil *stencil, const Groups *where, const float *from, int64_t count,
                          float *to) {
    const Groups groups = *where;
    const int64_t step = stencil->source.channels;
    const int depth = stencil->source.group;
    const Lanes lanes = first_lanes(groups.span);
    if (depth == 1 && stencil->result.group == 1) {
        for (int64_t i = 0; i < count; i++)
            store(to + i * LANES, load_some(from + i * step, lanes));
    } else if (groups.span <= LANES) {
        for (int64_t i = 0; i < count; i++) {
            Vec values = load_some(from + i * step, lanes);
            for (int c = 0; c < depth; c++, to += LANES)
                store(to, pick_lanes(values, groups.starts + c));
        }
    } else {
        for (int64_t i = 0; i < count; i++)
            for (int c = 0; c < depth; c++)
                for (int lane = 0; lane < LANES; lane++)
                    *to++ = from[i * step + groups.starts[lane] + c];
    }
}

typedef struct {
    int64_t sample;
    Range lines, sources; // of the first phase, and of the source, with its padding
    int64_t result;       // where it starts, in floats
} Band;

static Band band_at(const Plan *plan, int64_t index) {
    const Stencil *stencil = &plan->stencil;
    Band band = {index / plan->lines.tasks, chunk_range(plan->lines, index % plan->lines.tasks)};
    band.sources = (Range){band.lines.begin * stencil->source_step[0] + plan->origin[0],
                           (band.lines.end - 1) * stencil->source_step[0] + plan->origin[0] + plan->reach};
    band.result = stencil_result(stencil, stencil->phases, (Cursor){(int)band.sample, (int)band.lines.begin});
    return band;
}

// The columns of padding are zeroed once for each task, and never written.
static void fill_padded(const Plan *plan, const float *source, const Band *band, int64_t vector,
                        float *padded) {
    const Side side = plan->stencil.source;
    const Groups groups = groups_of(&plan->stencil, vector);
    const int64_t pixel = (int64_t)side.group * LANES;
    const int64_t count = min64(side.width, plan->origin[1] + plan->width);
    for (int64_t h = band->sources.begin; h < band->sources.end; h++, padded += plan->width * pixel) {
        float *to = padded - plan->origin[1] * pixel;
        if (h < 0 || h >= side.height)
            memset(to, 0, (size_t)(count * pixel) * sizeof *to);
        else
            spread_pixels(&plan->stencil, &groups,
                          source + (band->sample * side.height + h) * side.width * side.channels +
                              groups.first,
                          count, to);
    }
}

// A band is read a vector of channels at a time, which no prefetcher follows. So the next is fetched in
// order, a little with each step of the work on this one.
static Lookahead next_band(const Plan *plan, const float *source, Epilogue results, int64_t index,
                           int64_t steps) {
    Lookahead lookahead = {.count = 0};
    if (index >= plan->bands || plan->slices > 1)
        return lookahead;
    const Side side = plan->stencil.source;
    Band band = band_at(plan, index);
    int64_t line = (int64_t)side.width * side.channels, top = band.sample * side.height;
    Range lines = {top + max64(band.sources.begin, 0), top + min64(band.sources.end, side.height)};
    Range range = {band.result, band_at(plan, index + 1).result};
    lookahead_add(&lookahead, results.out, range);
    lookahead_add(&lookahead, results.addend, range);
    lookahead_add(&lookahead, results.gate, range);
    lookahead_add(&lookahead, source, (Range){lines.begin * line, lines.end * line});
    lookahead.pace = round_up(divide_up(lookahead_bytes(&lookahead), steps), CACHE_LINE);
    return lookahead;
}

SPECIALISED void fetch_some(Lookahead *lookahead) {
    const char *start = NULL;
    for (int64_t i = 0, bytes = lookahead_take(lookahead, 1, &start); i < bytes; i += CACHE_LINE)
        prefetch_to_l2(start + i);
}

static int64_t band_pixels(const Phase *phase, const Band *band) {
    return (min64(band->lines.end, phase->count[0]) - band->lines.begin) * phase->count[1];
}

SPECIALISED void store_sums(Epilogue epilogue, int64_t start, const int *offsets, const Vec sums[SUMS],
                            int64_t count, Lanes lanes) {
    UNROLLED
    for (int i = 0; i < SUMS; i++)
        if (i < count)
            epilogue_store(epilogue, start + offsets[i], sums[i], lanes);
}

static void convolve_phase(const Job *job, const Band *band, int phase, int64_t vector, const float *padded,
                           Lookahead *lookahead) {
    const Plan *plan = job->plan;
    const Offsets offsets = plan->offsets[phase];
    const Epilogue epilogue = job->data->epilogue;
    const Lanes lanes = first_lanes(plan->stencil.result.channels - vector * LANES);
    const Vec bias = job->data->bias ? load_some(job->data->bias + vector * LANES, lanes) : splat(0);
    const float *weights =
        job->data->workspace + plan->weights + (vector * plan->terms + offsets.first_term) * LANES;
    const int64_t pixels = band_pixels(&plan->stencil.phases[phase], band),
                  start = band->result + vector * LANES;
    const bool plain = !epilogue.addend && epilogue.activation.kind == ACTIVATION_NONE;
    for (int64_t first = 0; first < pixels; first += SUMS) {
        Vec sums[SUMS];
        UNROLLED
        for (int i = 0; i < SUMS; i++)
            sums[i] = bias;
        fetch_some(lookahead);
        correlate(sums, padded, offsets.pixels + first, weights, offsets.terms, offsets.term_count);
        if (plain && first + SUMS <= pixels)
            store_sums((Epilogue){epilogue.out}, start, offsets.results + first, sums, SUMS, lanes);
        else
            store_sums(epilogue, start, offsets.results + first, sums, pixels - first, lanes);
    }
}

static float *blank_scratch(const Job *job, int thread) {
    float *padded = job->data->workspace + job->plan->scratch + thread * job->plan->scratch_size;
    memset(padded, 0, (size_t)job->plan->padded_size * sizeof *padded);
    return padded;
}

static void convolve_lot(const void *context, int64_t index, int thread) {
    const Job *job = context;
    const Plan *plan = job->plan;
    const Stencil *stencil = &plan->stencil;
    const float *source = stencil->reversed ? job->data->y : job->data->x;
    Range bands = even_share(plan->bands, plan->lots, index / plan->slices),
          vectors = even_share(plan->vectors, plan->slices, index % plan->slices);
    float *padded = blank_scratch(job, thread);
    for (int64_t i = bands.begin; i < bands.end; i++) {
        Band band = band_at(plan, i);
        Lookahead lookahead = next_band(plan, source, job->data->epilogue, i + 1,
                                        plan->vectors * stencil->phase_count *
                                            divide_up(band_pixels(stencil->phases, &band), SUMS));
        for (int64_t vector = vectors.begin; vector < vectors.end; vector++) {
            fill_padded(plan, source, &band, vector, padded);
            for (int phase = 0; phase < stencil->phase_count; phase++)
                convolve_phase(job, &band, phase, vector, padded, &lookahead);
        }
    }
}

static void pack_vector(const void *context, int64_t vector, int thread) {
    (void)thread;
    const Job *job = context;
    const Stencil *stencil = &job->plan->stencil;
    for (int lane = 0; lane < LANES; lane++) {
        WeightWalk walk =
            stencil_weights(stencil, (int)min64(vector * LANES + lane, stencil->result.channels - 1));
        float *to = job->data->workspace + job->plan->weights + vector * job->plan->terms * LANES + lane;
        for (const Phase *phase = stencil->phases; phase < stencil->phases + stencil->phase_count; phase++)
            for (const Tap *tap = phase->taps; tap < phase->taps + phase->tap_count; tap++)
                for (int c = 0; c < stencil->source.group; c++, to += LANES)
                    *to = job->data->weight[walk.start + tap->index * walk.tap_step + c * walk.source_step];
    }
}

static bool convolve(const void *context, const ConvOperands *data) {
    const Plan *plan = context;
    Job job = {plan, data};
    parallel_for(threads_for_values(plan->threads, plan->vectors * plan->terms * LANES), plan->vectors,
                 pack_vector, &job);
    parallel_for(plan->threads, plan->lots * plan->slices, convolve_lot, &job);
    return true;
}

enum { GRADIENT_RUN = 32 }; // pixels between one step of fetching and the next

// Adds a band to totals[terms + 1, LANES]. `dy` is the band's, at the vector's first channel.
static void add_gradients(const Plan *plan, const float *dy, int64_t pixels, Lanes lanes, float *padded,
                          float *totals, Lookahead *lookahead) {
    const Offsets offsets = plan->offsets[0];
    const int64_t step = plan->stencil.result.channels;
    float *slopes = padded + plan->padded_size;
    Vec bias = splat(0);
    for (int64_t i = 0; i < pixels; i++) {
        Vec slope = load_some(dy + i * step, lanes);
        store(slopes + i * LANES, slope);
        bias += slope;
    }
    store(totals + plan->terms * LANES, load(totals + plan->terms * LANES) + bias);
    for (int64_t first = 0; first < plan->terms; first += SUMS) {
        Vec sums[SUMS] = {{0}};
        for (int64_t pixel = 0; pixel < pixels; pixel += GRADIENT_RUN) {
            fetch_some(lookahead);
            correlate(sums, padded, offsets.terms + first, slopes + pixel * LANES, offsets.pixels + pixel,
                      min64(GRADIENT_RUN, pixels - pixel));
        }
        UNROLLED
        for (int i = 0; i < SUMS; i++)
            if (first + i < plan->terms)
                store(totals + (first + i) * LANES, load(totals + (first + i) * LANES) + sums[i]);
    }
}

static void gradient_lot(const void *context, int64_t index, int thread) {
    const Job *job = context;
    const Plan *plan = job->plan;
    int64_t lot = index / plan->slices, size = (plan->terms + 1) * LANES;
    Range bands = even_share(plan->bands, plan->lots, lot),
          vectors = even_share(plan->vectors, plan->slices, index % plan->slices);
    float *padded = blank_scratch(job, thread),
          *totals = job->data->workspace + plan->weights + lot * plan->vectors * size;
    memset(totals + vectors.begin * size, 0, (size_t)((vectors.end - vectors.begin) * size) * sizeof *totals);
    for (int64_t i = bands.begin; i < bands.end; i++) {
        Band band = band_at(plan, i);
        int64_t pixels = band_pixels(plan->stencil.phases, &band);
        Lookahead lookahead =
            next_band(plan, job->data->x, (Epilogue){job->data->y}, i + 1,
                      plan->vectors * divide_up(plan->terms, SUMS) * divide_up(pixels, GRADIENT_RUN));
        for (int64_t vector = vectors.begin; vector < vectors.end; vector++) {
            fill_padded(plan, job->data->x, &band, vector, padded);
            add_gradients(plan, job->data->y + band.result + vector * LANES, pixels,
                          first_lanes(plan->stencil.result.channels - vector * LANES), padded,
                          totals + vector * size, &lookahead);
        }
    }
}

static bool weight_gradient(const void *context, const ConvOperands *data) {
    const Plan *plan = context;
    parallel_for(plan->threads, plan->lots * plan->slices, gradient_lot, &(Job){plan, data});
    int64_t size = (plan->terms + 1) * LANES;
    float *totals = data->workspace + plan->weights;
    sum_parts(totals, totals, plan->vectors * size, plan->vectors * size, plan->lots, false, plan->threads);
    for (int64_t filter = 0; filter < plan->stencil.result.channels; filter++)
        for (int64_t i = 0; i < plan->terms + (data->bias != NULL); i++) {
            float *gradient = i < plan->terms ? &data->weight[filter * plan->terms + i] : &data->bias[filter];
            *gradient = totals[filter / LANES * size + i * LANES + filter % LANES] +
                        (data->accumulate ? *gradient : 0);
        }
    return true;
}

// Returns false where `padded` would be too large, as under a huge dilation.
static bool measure_bands(Plan *plan) {
    const Stencil *stencil = &plan->stencil;
    int64_t reach[2];
    for (int axis = 0; axis < 2; axis++) {
        Range offsets = {0, 0};
        for (const Phase *phase = stencil->phases; phase < stencil->phases + stencil->phase_count; phase++)
            for (const Tap *tap = phase->taps; tap < phase->taps + phase->tap_count; tap++)
                offsets =
                    (Range){min64(offsets.begin, tap->offset[axis]), max64(offsets.end, tap->offset[axis])};
        plan->origin[axis] = (int)offsets.begin;
        reach[axis] = offsets.end - offsets.begin + 1;
    }
    const int *count = stencil->phases->count, *step = stencil->source_step;
    int64_t width = (int64_t)(count[1] - 1) * step[1] + reach[1],
            pixel = (int64_t)stencil->source.group * LANES;
    int64_t line_values =
        max64(step[0] * width * max64(stencil->source.channels, pixel),
              (int64_t)stencil->result_step[0] * stencil->result.width * stencil->result.channels);
    // Neighbouring bands both copy the lines between them, so a band is at least twice as tall as those.
    int64_t lines = max64(1, max64(BAND_VALUES / line_values, 2 * (reach[0] - 1) / step[0]));
    lines = divide_up(count[0], divide_up(count[0], lines));
    int64_t height = (lines - 1) * step[0] + reach[0];
    if ((double)height * (double)width * (double)pixel > MOST_PADDED)
        return false;
    plan->reach = (int)reach[0];
    plan->width = (int)width;
    plan->lines = chunks_by(count[0], lines);
    plan->bands = stencil->samples * plan->lines.tasks;
    plan->padded_size = height * width * pixel;
    plan->scratch_size = round_up(plan->padded_size + lines * count[1] * LANES, LINE_FLOATS);
    return true;
}

static bool list_offsets(Pool *pool, const Plan *plan, const Phase *phase, int first_term, Offsets *offsets) {
    const Stencil *stencil = &plan->stencil;
    int depth = stencil->source.group, terms = phase->tap_count * depth,
        pixels = (int)plan->lines.per_task * phase->count[1];
    *offsets = (Offsets){POOL_NEW(pool, int, terms + SUMS), terms, POOL_NEW(pool, int, pixels + SUMS),
                         POOL_NEW(pool, int, pixels), first_term};
    if (!offsets->terms || !offsets->pixels || !offsets->results)
        return false;
    for (int i = 0; i < terms; i++) {
        const int *offset = phase->taps[i / depth].offset;
        offsets->terms[i] =
            (((offset[0] - plan->origin[0]) * plan->width + offset[1] - plan->origin[1]) * depth +
             i % depth) *
            LANES;
    }
    for (int i = 0; i < pixels; i++) {
        Cursor cursor = {0, i / phase->count[1], i % phase->count[1]};
        offsets->pixels[i] =
            (cursor.i * stencil->source_step[0] * plan->width + cursor.j * stencil->source_step[1]) * depth *
            LANES;
        offsets->results[i] = (int)stencil_result(stencil, phase, cursor);
    }
    return true;
}

bool depthwise_plan(CpuCall *call, Convolution conv, ConvDirection direction, ConvMethod *method) {
    Plan plan = {.offsets = NULL};
    if (conv.groups == 1 || max64(tensor_width(conv.x), tensor_width(conv.y)) / conv.groups > WIDEST_GROUP ||
        !stencil_suits(conv))
        return true;
    if (!stencil_build(&call->pool, conv, direction, &plan.stencil))
        return false;
    if (!measure_bands(&plan))
        return true;
    plan.offsets = POOL_NEW(&call->pool, Offsets, plan.stencil.phase_count);
    for (int i = 0; plan.offsets && i < plan.stencil.phase_count; plan.terms += plan.offsets[i++].term_count)
        if (!list_offsets(&call->pool, &plan, &plan.stencil.phases[i], (int)plan.terms, &plan.offsets[i]))
            return false;
    bool to_weight = direction == CONV_WEIGHT_GRADIENT;
    plan.vectors = divide_up(plan.stencil.result.channels, LANES);
    plan.threads = threads_for_values(call->threads, tensor_count(conv.x) + tensor_count(conv.y));
    int64_t tasks = plan.threads > 1 ? 4 * plan.threads : 1;
    plan.lots = min64(plan.bands, tasks);
    plan.slices = min64(plan.vectors, tasks / plan.lots);
    plan.scratch = workspace_reserve(call, plan.threads * plan.scratch_size);
    plan.weights =
        workspace_reserve(call, (to_weight ? plan.lots : 1) * plan.vectors * (plan.terms + 1) * LANES);
    *method = (ConvMethod){to_weight ? weight_gradient : convolve, pool_copy(&call->pool, &plan, sizeof plan),
                           "depthwise"};
    return plan.offsets && method->plan;
}
