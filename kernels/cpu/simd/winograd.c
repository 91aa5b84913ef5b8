// Winograd convolution, forward and for the data gradient. For each point of a tile,
//
//     results[tiles, filters] = inputs[tiles, channels] * weights[channels, filters]
//
// The smaller of the two operands is transformed whole and shared. The larger is transformed a block at a
// time, by the thread that is about to multiply it, and so never leaves the cache.
#include "kernels/cpu/simd/transpose.h"
#include "kernels/cpu/simd/winograd_tiles.h"

enum {
    BLOCK_TILES = 30,  // that share each fetch of the weights
    PANEL_TILES = 132, // the same, where a thread transforms its own panel of them
    FILTER_ROWS = 64,  // channels whose weights are transformed together
};

typedef struct {
    TiledConv conv;
    bool reversed; // the data gradient
    bool shares_inputs, shares_weights;
    int64_t blocks, panels; // of tiles, and of filters
    Planes inputs, weights, results;
    TotalsPlan totals; // a task for each block
    int64_t inputs_at, weights_at, results_at,
        turned_at; // in the workspace; unshared ones have a copy a thread
} Plan;

typedef struct {
    const Plan *plan;
    const ConvOperands *data;
} Job;

static Planes planes_for(const Job *job, Planes planes, int64_t start, bool shared, int thread) {
    return planes_at(planes, job->data->workspace + start + (shared ? 0 : thread * planes.size));
}

static Range panel_range(const Plan *plan, int64_t panel) {
    return chunk_range((Chunks){plan->conv.outputs.channels, PANEL}, panel);
}

static Planes inputs_of(const Job *job, Range tiles, int thread) {
    Planes planes =
        planes_for(job, job->plan->inputs, job->plan->inputs_at, job->plan->shares_inputs, thread);
    return planes_at(planes, planes.values + (job->plan->shares_inputs ? tiles.begin * planes.row : 0));
}

static Planes weights_of(const Job *job, int64_t panel, int thread) {
    Planes planes =
        planes_for(job, job->plan->weights, job->plan->weights_at, job->plan->shares_weights, thread);
    return planes_at(planes, planes.values + (job->plan->shares_weights ? panel * planes.panel : 0));
}

static const float *image_of(const Job *job) {
    return job->plan->reversed ? job->data->y : job->data->x;
}

static void spread_inputs(const Job *job, Range tiles, int thread) {
    const TiledConv *conv = &job->plan->conv;
    conv->scheme->spread_inputs(&conv->inputs, image_of(job),
                                job->plan->reversed ? NULL : job->data->norm_map, tiles,
                                inputs_of(job, tiles, thread));
}

static void spread_tile(const void *context, int64_t tile, int thread) {
    spread_inputs(context, (Range){tile, tile + 1}, thread);
}

static int64_t weight_pieces(const Plan *plan) {
    return divide_up(plan->conv.inputs.channels, FILTER_ROWS);
}

// Weights lie as [filters, taps, channels]. That suits the data gradient, whose vectors run along the
// channels; going forward they run along the filters, so each piece is transposed first.
static void spread_weights(const void *context, int64_t piece, int thread) {
    const Job *job = context;
    const Plan *plan = job->plan;
    const Scheme *scheme = plan->conv.scheme;
    int64_t taps = (int64_t)scheme->sizes.taps * scheme->sizes.taps, panel = piece / weight_pieces(plan);
    int64_t depth = plan->conv.inputs.channels, width = plan->conv.outputs.channels;
    Range rows = chunk_range((Chunks){depth, FILTER_ROWS}, piece % weight_pieces(plan)),
          columns = panel_range(plan, panel);
    Filters filters = {.channels = columns.end - columns.begin};
    if (plan->reversed) {
        filters.values = job->data->weight + (rows.begin * taps + taps - 1) * width + columns.begin;
        filters.row = taps * width;
        filters.tap = -width;
    } else {
        filters.row = PANEL;
        filters.tap = (int64_t)(FILTER_ROWS + 1) * PANEL;
        filters.values = job->data->workspace + plan->turned_at + thread * taps * filters.tap;
        for (int64_t tap = 0; tap < taps; tap++)
            transpose(job->data->weight + (columns.begin * taps + tap) * depth + rows.begin, taps * depth,
                      filters.channels, rows.end - rows.begin, filters.values + tap * filters.tap, PANEL);
    }
    Planes to = weights_of(job, panel, thread);
    scheme->spread_filters(filters, rows.end - rows.begin, planes_at(to, to.values + rows.begin * to.row));
}

static Range block_range(const Plan *plan, int64_t block) {
    return even_share(plan->conv.tiles, plan->blocks, block);
}

static void add_totals(const Job *job, int64_t block, Range filters) {
    const Plan *plan = job->plan;
    const Range tiles = block_range(plan, block);
    RowList pixels = {filters};
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++) {
        pixels.count += tiled_output_starts(&plan->conv, tile, pixels.starts + pixels.count);
        if (tile + 1 == tiles.end || pixels.count + plan->conv.scheme->points > COUNT_OF(pixels.starts))
            totals_add(&plan->totals, job->data->totals, block, &pixels);
    }
}

static void multiply(const Job *job, int64_t block, int64_t panel, int thread, Lookahead *lookahead) {
    const Plan *plan = job->plan;
    const Range tiles = block_range(plan, block);
    const Scheme *scheme = plan->conv.scheme;
    Planes inputs = inputs_of(job, tiles, thread), weights = weights_of(job, panel, thread);
    Planes results = planes_for(job, plan->results, plan->results_at, false, thread);
    Range filters = panel_range(plan, panel);
    for (const Pairing *pair = scheme->pairings; pair < scheme->pairings + scheme->points; pair++)
        gemm(&(Gemm){.rows = tiles.end - tiles.begin,
                     .columns = round_up(filters.end - filters.begin, LANES),
                     .depth = plan->conv.inputs.channels,
                     .a = inputs.values + pair->tile * inputs.point,
                     .a_row = inputs.row,
                     .a_depth = 1,
                     .b = weights.values + pair->filter * weights.point,
                     .b_depth = weights.row,
                     .c = results.values + pair->tile * results.point,
                     .c_row = results.row,
                     .upcoming =
                         pair[1].repeats_filter ? NULL : weights.values + (pair->filter + 1) * weights.point,
                     .lookahead = lookahead});
    scheme->gather_outputs(&plan->conv.outputs, results, tiles, filters, job->data->bias, job->data->epilogue,
                           job->data->norm_map);
    if (plan->totals.tasks)
        add_totals(job, block, filters);
}

static int64_t multiplications(const Plan *plan, int64_t tiles, int64_t filters) {
    return tiles * plan->conv.scheme->points * plan->conv.inputs.channels * filters;
}

// A thread mostly goes on to the next block, so that is the one whose inputs it fetches.
static void run_block(const void *context, int64_t block, int thread) {
    const Job *job = context;
    const Plan *plan = job->plan;
    const Epilogue *epilogue = &job->data->epilogue;
    Range tiles = block_range(plan, block), outputs = tiled_outputs_span(&plan->conv, tiles),
          next_inputs = tiled_inputs_span(&plan->conv, block_range(plan, block + 1));
    Lookahead lookahead = {0};
    lookahead_add(&lookahead, image_of(job), next_inputs);
    lookahead_add_sources(&lookahead, job->data->prologue, next_inputs);
    lookahead_add(&lookahead, job->data->totals.partner, outputs);
    if (epilogue->gate != job->data->totals.partner)
        lookahead_add(&lookahead, epilogue->gate, outputs);
    lookahead_add(&lookahead, epilogue->addend, outputs);
    lookahead_add(&lookahead, epilogue->out, outputs);
    lookahead_pace(&lookahead, multiplications(plan, tiles.end - tiles.begin, PANEL));
    prologue_make(job->data->prologue, tiled_inputs_span(&plan->conv, tiles));
    spread_inputs(job, tiles, thread);
    for (int64_t panel = 0; panel < plan->panels; panel++)
        multiply(job, block, panel, thread, &lookahead);
}

static void run_panel(const void *context, int64_t panel, int thread) {
    const Job *job = context;
    const Plan *plan = job->plan;
    int64_t filter_size =
        (int64_t)plan->conv.scheme->sizes.taps * plan->conv.scheme->sizes.taps * plan->conv.inputs.channels;
    Range next = panel_range(plan, panel + 1);
    Lookahead lookahead = {0};
    if (!plan->reversed) // turned round, a panel is scattered over all the weights
        lookahead_add(&lookahead, job->data->weight,
                      (Range){next.begin * filter_size, next.end * filter_size});
    lookahead_pace(&lookahead, multiplications(plan, plan->conv.tiles, PANEL));
    for (int64_t piece = 0; piece < weight_pieces(plan); piece++)
        spread_weights(job, panel * weight_pieces(plan) + piece, thread);
    for (int64_t block = 0; block < plan->blocks; block++)
        multiply(job, block, panel, thread, &lookahead);
}

static void run_pair(const void *context, int64_t index, int thread) {
    const Job *job = context;
    multiply(job, index % job->plan->blocks, index / job->plan->blocks, thread, NULL);
}

static bool run(const void *context, const ConvOperands *data) {
    const Plan *plan = context;
    Job job = {plan, data};
    int threads = plan->conv.threads;
    if (plan->shares_weights)
        parallel_for(threads, plan->panels * weight_pieces(plan), spread_weights, &job);
    if (plan->shares_inputs)
        parallel_for(threads, plan->conv.tiles, spread_tile, &job);
    if (!plan->shares_inputs)
        parallel_for(threads, plan->blocks, run_block, &job);
    else if (!plan->shares_weights)
        parallel_for(threads, plan->panels, run_panel, &job);
    else
        parallel_for(threads, plan->blocks * plan->panels, run_pair, &job);
    totals_finish(&plan->totals, data->totals);
    return true;
}

static void choose_sharing(Plan *plan) {
    const TiledConv *conv = &plan->conv;
    plan->panels = divide_up(conv->outputs.channels, PANEL);
    plan->blocks = divide_up(conv->tiles, BLOCK_TILES);
    if (plan->blocks > conv->threads)
        plan->blocks = min64(round_up(plan->blocks, conv->threads), conv->tiles);
    plan->shares_weights = true;
    if (conv->tiles > conv->outputs.channels && deals_evenly(plan->blocks, conv->threads))
        return;
    // With more threads than blocks of the larger operand, both are shared and the pairs are dealt out.
    plan->shares_inputs = true;
    plan->shares_weights = conv->tiles > conv->outputs.channels || !deals_evenly(plan->panels, conv->threads);
    if (!plan->shares_weights)
        plan->blocks = divide_up(conv->tiles, PANEL_TILES);
    while (plan->shares_weights && !deals_evenly(plan->blocks * plan->panels, conv->threads) &&
           conv->tiles / (plan->blocks + 1) >= (int64_t)2 * STRIP)
        plan->blocks++;
}

bool winograd_plan(CpuCall *call, Convolution conv, ConvDirection direction, ConvMethod *method) {
    Plan plan = {.reversed = direction == CONV_DATA_GRADIENT};
    if (direction != CONV_WEIGHT_GRADIENT && !tiled_conv(call, conv, direction, &plan.conv))
        return false;
    const Scheme *scheme = plan.conv.scheme;
    if (!scheme)
        return true;
    choose_sharing(&plan);
    int64_t threads = plan.conv.threads, depth = plan.conv.inputs.channels;
    int64_t block_tiles = divide_up(plan.conv.tiles, plan.blocks),
            taps = (int64_t)scheme->sizes.taps * scheme->sizes.taps;
    plan.inputs = planes_by_row(scheme->points, plan.shares_inputs ? plan.conv.tiles : block_tiles, depth);
    plan.weights = planes_by_panel(scheme->filter_points, depth,
                                   plan.shares_weights ? plan.conv.outputs.channels : PANEL);
    plan.results = planes_by_panel(scheme->points, block_tiles, PANEL);
    plan.weights_at = workspace_reserve(call, plan.weights.size * (plan.shares_weights ? 1 : threads));
    plan.inputs_at = workspace_reserve(call, plan.inputs.size * (plan.shares_inputs ? 1 : threads));
    plan.results_at = workspace_reserve(call, plan.results.size * threads);
    plan.turned_at = workspace_reserve(call, plan.reversed ? 0 : threads * taps * (FILTER_ROWS + 1) * PANEL);
    plan.totals = totals_plan(call, plan.blocks);
    // Shared inputs are transformed before any product, so nothing could be fetched for a prologue.
    *method = (ConvMethod){run, pool_copy(&call->pool, &plan, sizeof plan), scheme->name,
                           .makes_totals = true, .takes_prologue = !plan.reversed && !plan.shares_inputs};
    return method->plan != NULL;
}
