// Direct convolution, forward and for the data gradient. A strip of pixels reads its sources where they lie,
// through a pointer for each tap, and goes from the registers through the epilogue to its place. Only the
// weights are copied: each thread packs a block that fits its cache, and keeps it for as many pixels as it
// can.
#include "kernels/cpu/simd/by_lane.h"
#include "kernels/cpu/simd/gemm.h"
#include "kernels/cpu/simd/stencil.h"
#include "kernels/cpu/simd/transpose.h"

enum {
    MOST_VECTORS = REGISTERS == 32 ? 4 : 2, // STRIP times as many sums just fill the registers
    BLOCK_VALUES = 96 * 1024,
    TASK_STRIPS = 32,
    STRIPS_AHEAD = 16,
};

// Some channels of the result, all of one group. Their weights are packed as [taps, sources, vectors *
// LANES].
typedef struct {
    int first, count, vectors;
    int source;     // the group's first channel
    int64_t packed; // within its block
} Panel;

typedef struct {
    Stencil stencil;
    Panel *panels;
    Range *blocks; // of panels
    int block_count, threads;
    int64_t pixels, parts; // of the first phase, and how many tasks they are cut into
    const float *zeros;
    int64_t scratch, scratch_size, packed_size; // for each thread: a Held, a block, and a strip's taps
} Plan;

typedef struct {
    const Plan *plan;
    const ConvOperands *data;
} Job;

typedef struct {
    const float *sources[STRIP];
    int64_t index;
} StripTap;

typedef struct {
    StripTap *taps; // those that some pixel finds inside the image
    int tap_count, rows;
    int64_t results[STRIP];
    int64_t depth;
    const float *bias;
    Epilogue epilogue;
    Lookahead *lookahead;
    bool fetches_results; // where the lookahead does not
} Strip;

SPECIALISED void add_tap(Vec sums[STRIP][MOST_VECTORS], int vectors, const StripTap *tap, int64_t source,
                         const float *weights, int64_t depth, Lookahead *lookahead) {
    const char *wanted = (const char *)weights;
    const int64_t pace = lookahead_take(lookahead, depth, &wanted);
    const float *sources[STRIP];
    UNROLLED
    for (int row = 0; row < STRIP; row++)
        sources[row] = tap->sources[row] + source;
    int64_t k = 0;
#ifdef MULTIPLIES_BY_LANE
    for (const int64_t width = (int64_t)vectors * LANES; k + LANES <= depth;
         k += LANES, weights += LANES * width) {
        Vec factors[STRIP];
        UNROLLED
        for (int step = 0; step < LANES; step++, wanted += pace)
            prefetch_to_l2(wanted);
        UNROLLED
        for (int row = 0; row < STRIP; row++)
            factors[row] = load(sources[row] + k);
        add_by_lane(sums, STRIP, vectors, factors, weights, width);
    }
#endif
    for (; k < depth; k++, weights += vectors * LANES, wanted += pace) {
        Vec line[MOST_VECTORS];
        prefetch_to_l2(wanted);
        if (vectors > 2)
            prefetch_to_l2(wanted + CACHE_LINE);
        UNROLLED
        for (int v = 0; v < vectors; v++)
            line[v] = load(weights + v * LANES);
        UNROLLED
        for (int row = 0; row < STRIP; row++) {
            Vec factor = splat(sources[row][k]);
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[row][v] += factor * line[v];
        }
    }
}

SPECIALISED void fetch_results(const float *values, const Strip *strip, int64_t first, int vectors) {
    if (values && strip->fetches_results)
        for (int row = 0; row < strip->rows; row++)
            UNROLLED
    for (int v = 0; v < vectors; v++)
        prefetch_to_l2(values + strip->results[row] + first + v * LANES);
}

static void finish_tile(const Strip *strip, Panel panel, Vec tile[STRIP][MOST_VECTORS]) {
    const Epilogue epilogue = strip->epilogue;
    for (int row = 0, rows = strip->rows; row < rows; row++)
        for (int64_t v = 0, at = strip->results[row] + panel.first; v < panel.vectors; v++, at += LANES)
            epilogue_store(epilogue, at, tile[row][v], first_lanes(panel.count - v * LANES));
}

SPECIALISED void multiply_tile(const Strip *strip, Panel panel, const float *block, int vectors) {
    const Epilogue *epilogue = &strip->epilogue;
    const Lanes all = first_lanes(LANES), last = first_lanes(panel.count - (vectors - 1) * LANES);
    Vec sums[STRIP][MOST_VECTORS], tile[STRIP][MOST_VECTORS];
    fetch_results(epilogue->out, strip, panel.first, vectors);
    fetch_results(epilogue->addend, strip, panel.first, vectors);
    fetch_results(epilogue->gate, strip, panel.first, vectors);
    UNROLLED
    for (int v = 0; v < vectors; v++) {
        Vec bias = strip->bias
                       ? load_some(strip->bias + panel.first + v * LANES, v < vectors - 1 ? all : last)
                       : splat(0);
        UNROLLED
        for (int row = 0; row < STRIP; row++)
            sums[row][v] = bias;
    }
    for (const StripTap *tap = strip->taps; tap < strip->taps + strip->tap_count; tap++)
        add_tap(sums, vectors, tap, panel.source,
                block + panel.packed + tap->index * strip->depth * vectors * LANES, strip->depth,
                strip->lookahead);
    bool plain = strip->rows == STRIP && !epilogue->addend && epilogue->activation.kind == ACTIVATION_NONE;
    UNROLLED
    for (int row = 0; row < STRIP; row++) {
        float *to = plain ? epilogue->out + strip->results[row] + panel.first : (float *)tile[row];
        UNROLLED
        for (int v = 0; v < vectors - 1; v++)
            store(to + v * LANES, sums[row][v]);
        store_some(to + (vectors - 1) * LANES, sums[row][vectors - 1], plain ? last : all);
    }
    if (!plain)
        finish_tile(strip, panel, tile);
}

#define DEFINE_TILE(vectors)                                                                 \
    static void tile_##vectors(const Strip *strip, const Panel *panel, const float *block) { \
        if ((vectors) <= MOST_VECTORS)                                                       \
            multiply_tile(strip, *panel, block, vectors);                                    \
    }

DEFINE_TILE(1)
DEFINE_TILE(2)
DEFINE_TILE(3)
DEFINE_TILE(4)

static void (*const tiles[])(const Strip *, const Panel *, const float *) = {NULL, tile_1, tile_2, tile_3,
                                                                             tile_4};

// Lanes past a panel's channels keep whatever they held: their sums are never stored.
static void pack_panel(const Stencil *stencil, Panel panel, const float *weight, float *to) {
    const int64_t width = (int64_t)panel.vectors * LANES, depth = stencil->source.group,
                  size = stencil->taps * depth;
    WeightWalk walk = stencil_weights(stencil, panel.first);
    if (!stencil->reversed) {
        transpose(weight + walk.start, size, panel.count, size, to, width);
        return;
    }
    for (int64_t k = 0; k < depth; k++)
        for (int64_t tap = 0; tap < stencil->taps; tap++) {
            const float *from = weight + walk.start + k * walk.source_step + tap * walk.tap_step;
            for (int64_t c = 0; c < width; c += LANES) {
                prefetch_to_l2(from + 8 * walk.source_step + c);
                store(to + (tap * depth + k) * width + c, load_some(from + c, first_lanes(panel.count - c)));
            }
        }
}

// The quick way for a whole strip within one line, where each tap meets the image with all pixels or with
// none.
static bool locate_straight_strip(const Stencil *stencil, const Phase *phase, const float *source,
                                  Cursor cursor, Strip *strip) {
    const Side side = stencil->source;
    const Anchor anchor = stencil_anchor(stencil, cursor);
    const int64_t step = stencil->source_step[1], result = stencil_result(stencil, phase, cursor);
    if (cursor.j + STRIP > phase->count[1])
        return false;
    StripTap *own = strip->taps;
    for (const Tap *tap = phase->taps; tap < phase->taps + phase->tap_count; tap++) {
        if (anchor.w + tap->offset[1] < 0 || anchor.w + tap->offset[1] + (STRIP - 1) * step >= side.width)
            return false;
        const float *first = tap_source(side, source, anchor, *tap, NULL);
        for (int row = 0; first && row < STRIP; row++)
            own->sources[row] = first + row * step * side.channels;
        own->index = tap->index;
        own += first != NULL;
    }
    strip->tap_count = (int)(own - strip->taps);
    for (int row = 0; row < STRIP; row++)
        strip->results[row] = result + (int64_t)row * stencil->result_step[1] * stencil->result.channels;
    return true;
}

// Rows past the strip's last repeat it, and are not stored.
static void locate_strip(const Plan *plan, const Phase *phase, const float *source, Cursor *cursor,
                         Strip *strip) {
    const Side side = plan->stencil.source;
    if (locate_straight_strip(&plan->stencil, phase, source, *cursor, strip)) {
        cursor->j += STRIP - 1;
        cursor_advance(phase, cursor);
        return;
    }
    Anchor anchors[STRIP];
    for (int row = 0; row < STRIP; row++) {
        anchors[row] = stencil_anchor(&plan->stencil, *cursor);
        strip->results[row] = stencil_result(&plan->stencil, phase, *cursor);
        if (row + 1 < strip->rows)
            cursor_advance(phase, cursor);
    }
    cursor_advance(phase, cursor);
    StripTap *own = strip->taps;
    for (const Tap *tap = phase->taps; tap < phase->taps + phase->tap_count; tap++) {
        bool inside = false;
        for (int row = 0; row < STRIP; row++) {
            own->sources[row] = tap_source(side, source, anchors[row], *tap, plan->zeros);
            inside |= own->sources[row] != plan->zeros;
        }
        own->index = tap->index;
        own += inside;
    }
    strip->tap_count = (int)(own - strip->taps);
}

static void locate_plain_strip(const Stencil *stencil, const float *source, int64_t first, Strip *strip) {
    const int64_t last = first + strip->rows - 1, from = stencil->source.channels,
                  to = stencil->result.channels;
    for (int row = 0; row < STRIP; row++) {
        strip->taps->sources[row] = source + min64(first + row, last) * from;
        strip->results[row] = (first + row) * to;
    }
    strip->taps->index = 0;
    strip->tap_count = 1;
}

// A shallow product would spend half its time waiting for memory, so it fetches the strips to come.
static void look_ahead(const Plan *plan, const float *source, int64_t strip_index, int64_t panels,
                       Strip *strip) {
    const int64_t from = plan->stencil.source.channels, to = plan->stencil.result.channels,
                  all = plan->pixels;
    Range pixels = {min64((strip_index + STRIPS_AHEAD) * STRIP, all),
                    min64((strip_index + 2 * STRIPS_AHEAD) * STRIP, all)};
    Range results = {pixels.begin * to, strip->fetches_results ? 0 : pixels.end * to};
    Lookahead *lookahead = strip->lookahead;
    lookahead->count = 0;
    lookahead_add(lookahead, strip->epilogue.out, results);
    lookahead_add(lookahead, strip->epilogue.addend, results);
    lookahead_add(lookahead, strip->epilogue.gate, results);
    lookahead_add(lookahead, source, (Range){pixels.begin * from, pixels.end * from});
    int64_t steps = (STRIPS_AHEAD * panels - lookahead->count) * strip->depth; // a span's end wastes some
    lookahead->pace = min64(divide_up(lookahead_bytes(lookahead), steps), (int64_t)2 * CACHE_LINE);
}

// Which block a thread has packed, in a cache line of its own.
typedef struct {
    _Alignas(CACHE_LINE) int64_t block;
} Held;

static Held *held_by(const Job *job, int thread) {
    return (void *)(job->data->workspace + job->plan->scratch + thread * job->plan->scratch_size);
}

static void run_part(const void *context, int64_t index, int thread) {
    const Job *job = context;
    const Plan *plan = job->plan;
    const Stencil *stencil = &plan->stencil;
    const Panel *first = plan->panels + plan->blocks[index / plan->parts].begin,
                *end = plan->panels + plan->blocks[index / plan->parts].end;
    Held *held = held_by(job, thread);
    float *block = (void *)(held + 1);
    for (const Panel *panel = first; held->block != index / plan->parts && panel < end; panel++)
        pack_panel(stencil, *panel, job->data->weight, block + panel->packed);
    held->block = index / plan->parts;
    Strip strip = {(void *)(block + plan->packed_size),
                   .depth = stencil->source.group,
                   .bias = job->data->bias,
                   .epilogue = job->data->epilogue,
                   .lookahead = &(Lookahead){.count = 0},
                   .fetches_results = !stencil->pixel_for_pixel || plan->block_count > 1};
    const float *source = stencil->reversed ? job->data->y : job->data->x;
    for (const Phase *phase = stencil->phases; phase < stencil->phases + stencil->phase_count; phase++) {
        int64_t pixels = (int64_t)stencil->samples * phase->count[0] * phase->count[1];
        Range strips = even_share(divide_up(pixels, STRIP), plan->parts, index % plan->parts);
        Cursor cursor = cursor_at(phase, strips.begin * STRIP);
        for (int64_t i = strips.begin; i < strips.end; i++) {
            strip.rows = (int)min64(STRIP, pixels - i * STRIP);
            if (stencil->pixel_for_pixel && (i - strips.begin) % STRIPS_AHEAD == 0)
                look_ahead(plan, source, i, end - first, &strip);
            if (stencil->pixel_for_pixel)
                locate_plain_strip(stencil, source, i * STRIP, &strip);
            else
                locate_strip(plan, phase, source, &cursor, &strip);
            for (const Panel *panel = first; panel < end; panel++)
                tiles[panel->vectors](&strip, panel, block);
        }
    }
}

static bool run(const void *context, const ConvOperands *data) {
    const Plan *plan = context;
    Job job = {plan, data};
    for (int thread = 0; thread < plan->threads; thread++)
        held_by(&job, thread)->block = -1;
    parallel_for(plan->threads, plan->block_count * plan->parts, run_part, &job);
    return true;
}

static bool divide_weights(Pool *pool, Plan *plan, int64_t block_values) {
    const Stencil *stencil = &plan->stencil;
    int width = stencil->result.group, vectors = (int)divide_up(width, LANES);
    int in_group = (int)divide_up(vectors, MOST_VECTORS), count = stencil->result.channels / width * in_group;
    plan->panels = POOL_NEW(pool, Panel, count);
    plan->blocks = POOL_NEW(pool, Range, count);
    if (!plan->panels || !plan->blocks)
        return false;
    for (int64_t i = 0, used = 0; i < count; i++) {
        Range own = even_share(vectors, in_group, i % in_group);
        int64_t size = (own.end - own.begin) * LANES * stencil->taps * stencil->source.group;
        if (i == 0 || used + size > block_values) {
            plan->blocks[plan->block_count++].begin = i;
            used = 0;
        }
        plan->blocks[plan->block_count - 1].end = i + 1;
        plan->panels[i] =
            (Panel){(int)(i / in_group * width + own.begin * LANES),
                    (int)(min64(own.end * LANES, width) - own.begin * LANES), (int)(own.end - own.begin),
                    (int)(i / in_group * stencil->source.group), used};
        used += size;
        plan->packed_size = max64(plan->packed_size, used);
    }
    return true;
}

bool direct_plan(CpuCall *call, Convolution conv, ConvDirection direction, ConvMethod *method) {
    Plan plan = {.zeros = NULL};
    if (direction == CONV_WEIGHT_GRADIENT || !stencil_suits(conv))
        return true;
    int64_t weights = tensor_count(conv.weight);
    // Packing costs about as much as 16 more pixels would.
    plan.threads =
        threads_for_flops(call->threads, 2.0 * (double)(tensor_rows(conv.y) + 16) * (double)weights);
    if (!stencil_build(&call->pool, conv, direction, &plan.stencil))
        return false;
    const Phase *phase = plan.stencil.phases;
    plan.pixels = (int64_t)plan.stencil.samples * phase->count[0] * phase->count[1];
    plan.parts = divide_up(plan.pixels, (int64_t)TASK_STRIPS * STRIP);
    // With few pixels, the threads divide the weights instead.
    int64_t wanted_blocks = plan.threads > 1 ? divide_up(3 * plan.threads, plan.parts) : 1;
    plan.zeros = POOL_NEW(&call->pool, float, plan.stencil.source.channels);
    if (!plan.zeros ||
        !divide_weights(&call->pool, &plan,
                        wanted_blocks > 1 ? min64(BLOCK_VALUES, weights / wanted_blocks) : BLOCK_VALUES))
        return false;
    int64_t bytes = (int64_t)sizeof(Held) + plan.packed_size * (int64_t)sizeof(float) +
                    plan.stencil.taps * (int64_t)sizeof(StripTap);
    plan.scratch_size = round_up(bytes, CACHE_LINE) / (int64_t)sizeof(float);
    plan.scratch = workspace_reserve(call, plan.threads * plan.scratch_size);
    *method = (ConvMethod){run, pool_copy(&call->pool, &plan, sizeof plan), "direct"};
    return method->plan != NULL;
}
