// Winograd's weight gradient. For each point of a tile, and a chunk of tiles at a time,
//
//     results[filters, channels] = gradients[tiles, filters]^T * inputs[tiles, channels]
//
// Where weights are few, the tiles are cut into lots for single threads to take. A thread adds up its lot's
// results at the points, and takes them back to taps once. Where weights are many, the threads share each
// chunk and divide the weights, and results go straight back to taps: all their points would not fit the
// cache.
#include "kernels/cpu/simd/column_sums.h"
#include "kernels/cpu/simd/winograd_tiles.h"

enum {
    OWN_CHUNK = 96,     // tiles
    SHARED_CHUNK = 256, // the weights come from memory for each chunk, so it is longer
    SHORTEST_LOT = 256, // where a thread has several: enough to repay the way back to taps
    MOST_LOTS = 8,      // for each thread
    SPREAD_PARTS = 8,   // of a shared chunk, for each thread
    FILTER_BLOCK = 64,
    THINNEST_BLOCK = 2 * STRIP,
    FEW_WEIGHTS = 300000,
};

typedef struct {
    TiledConv conv;
    int lots, lot_threads; // one of them is 1
    int spread_parts;
    bool keeps_points; // until the last chunk of a lot
    int64_t chunk_tiles, filter_blocks, panels, weight_count, bias_stride;
    Planes inputs, gradients, results;
    int64_t inputs_at, gradients_at, results_at, weight_parts_at, bias_parts_at; // in the workspace
} Plan;

typedef struct {
    const Plan *plan;
    const ConvOperands *data;
    int64_t lot, thread; // the thread that took the lot
    Range tiles;
    Planes inputs, gradients;
    float *weight_gradient;
    bool is_first, is_last; // in the lot
    Lookahead *lookahead;   // the next chunk, where one thread has the lot
} Chunk;

static void spread_part(const void *context, int64_t part, int thread) {
    (void)thread;
    const Chunk *chunk = context;
    const Plan *plan = chunk->plan;
    Range rows = even_share(chunk->tiles.end - chunk->tiles.begin, plan->spread_parts, part);
    Range tiles = {chunk->tiles.begin + rows.begin, chunk->tiles.begin + rows.end};
    Planes inputs = chunk->inputs, gradients = chunk->gradients;
    float *bias_part = chunk->data->workspace + plan->bias_parts_at + (chunk->lot + part) * plan->bias_stride;
    plan->conv.scheme->spread_inputs(&plan->conv.inputs, chunk->data->x, chunk->data->norm_map, tiles,
                                     planes_at(inputs, inputs.values + rows.begin * inputs.row));
    prologue_make(chunk->data->prologue, tiled_outputs_span(&plan->conv, tiles));
    plan->conv.scheme->spread_outputs(&plan->conv.outputs, chunk->data->y, tiles,
                                      planes_at(gradients, gradients.values + rows.begin * gradients.row),
                                      bias_part);
}

static void multiply_block(const void *context, int64_t index, int thread) {
    const Chunk *chunk = context;
    const Plan *plan = chunk->plan;
    const Scheme *scheme = plan->conv.scheme;
    int64_t depth = plan->conv.inputs.channels, taps = (int64_t)scheme->sizes.taps * scheme->sizes.taps;
    int64_t panel = index / plan->filter_blocks;
    Range filters = even_share(plan->conv.outputs.channels, plan->filter_blocks, index % plan->filter_blocks);
    Range channels = chunk_range((Chunks){depth, PANEL}, panel);
    Planes results = planes_at(plan->results, chunk->data->workspace + plan->results_at +
                                                  (chunk->thread + thread) * plan->results.size);
    if (plan->keeps_points)
        results.values += panel * results.panel + filters.begin * results.row;
    const float *inputs = chunk->inputs.values + panel * chunk->inputs.panel,
                *gradients = chunk->gradients.values + filters.begin;
    for (const Pairing *pair = scheme->pairings; pair < scheme->pairings + scheme->points; pair++)
        gemm(&(Gemm){.rows = filters.end - filters.begin,
                     .columns = round_up(channels.end - channels.begin, LANES),
                     .depth = chunk->tiles.end - chunk->tiles.begin,
                     .a = gradients + pair->tile * chunk->gradients.point,
                     .a_row = 1,
                     .a_depth = chunk->gradients.row,
                     .b = inputs + pair->tile * chunk->inputs.point,
                     .b_depth = chunk->inputs.row,
                     .c = results.values + pair->filter * results.point,
                     .c_row = results.row,
                     .accumulate = pair->repeats_filter || (plan->keeps_points && !chunk->is_first),
                     .upcoming = inputs + pair[1].tile * chunk->inputs.point,
                     .upcoming_a = gradients + pair[1].tile * chunk->gradients.point,
                     .lookahead = chunk->lookahead});
    if (plan->keeps_points && !chunk->is_last)
        return;
    Filters to = {chunk->weight_gradient + filters.begin * taps * depth + channels.begin, taps * depth, depth,
                  channels.end - channels.begin};
    scheme->gather_filters(results, filters.end - filters.begin, to,
                           (plan->lots == 1 && chunk->data->accumulate) ||
                               !(plan->keeps_points || chunk->is_first));
}

static void run_lot(const void *context, int64_t lot, int thread) {
    Chunk chunk = *(const Chunk *)context;
    const Plan *plan = chunk.plan;
    float *workspace = chunk.data->workspace;
    chunk.lot = lot;
    chunk.thread = thread;
    chunk.inputs = planes_at(plan->inputs, workspace + plan->inputs_at + thread * plan->inputs.size);
    chunk.gradients =
        planes_at(plan->gradients, workspace + plan->gradients_at + thread * plan->gradients.size);
    chunk.weight_gradient =
        plan->lots > 1 ? workspace + plan->weight_parts_at + lot * plan->weight_count : chunk.data->weight;
    Range tiles = even_share(plan->conv.tiles, plan->lots, lot);
    int64_t chunks = divide_up(tiles.end - tiles.begin, plan->chunk_tiles);
    for (int64_t index = 0; index < chunks; index++) {
        chunk.is_first = index == 0;
        chunk.is_last = index == chunks - 1;
        Range share = even_share(tiles.end - tiles.begin, chunks, index);
        chunk.tiles = (Range){tiles.begin + share.begin, tiles.begin + share.end};
        Range next = {chunk.tiles.end, 2 * chunk.tiles.end - chunk.tiles.begin};
        Lookahead lookahead = {0};
        lookahead_add(&lookahead, chunk.data->y, tiled_outputs_span(&plan->conv, next));
        lookahead_add_sources(&lookahead, chunk.data->prologue, tiled_outputs_span(&plan->conv, next));
        lookahead_add(&lookahead, chunk.data->x, tiled_inputs_span(&plan->conv, next));
        lookahead_pace(&lookahead, (next.end - next.begin) * plan->conv.scheme->points *
                                       plan->conv.inputs.channels * plan->conv.outputs.channels);
        chunk.lookahead = plan->lot_threads == 1 ? &lookahead : NULL;
        parallel_for(plan->lot_threads, plan->spread_parts, spread_part, &chunk);
        parallel_for(plan->lot_threads, plan->panels * plan->filter_blocks, multiply_block, &chunk);
    }
}

static bool run(const void *context, const ConvOperands *data) {
    const Plan *plan = context;
    int threads = plan->conv.threads, parts = plan->lots * plan->spread_parts;
    float *bias_parts = data->workspace + plan->bias_parts_at;
    memset(bias_parts, 0, (size_t)(parts * plan->bias_stride) * sizeof *bias_parts);
    parallel_for(threads, plan->lots, run_lot, &(Chunk){plan, data});
    if (plan->lots > 1)
        sum_parts(data->weight, data->workspace + plan->weight_parts_at, plan->weight_count,
                  plan->weight_count, plan->lots, data->accumulate, threads);
    if (data->bias)
        sum_parts(data->bias, bias_parts, plan->conv.outputs.channels, plan->bias_stride, parts,
                  data->accumulate, 1);
    return true;
}

bool winograd_weights_plan(CpuCall *call, Convolution conv, ConvDirection direction, ConvMethod *method) {
    Plan plan = {.weight_count = tensor_count(conv.weight)};
    if (direction == CONV_WEIGHT_GRADIENT && !tiled_conv(call, conv, direction, &plan.conv))
        return false;
    const Scheme *scheme = plan.conv.scheme;
    if (!scheme)
        return true;
    int64_t channels = tensor_width(conv.x), filters = tensor_width(conv.y);
    int threads = plan.conv.threads;
    plan.panels = divide_up(channels, PANEL);
    plan.filter_blocks = divide_up(filters, FILTER_BLOCK);
    bool enough_tiles = plan.weight_count <= FEW_WEIGHTS && plan.conv.tiles >= (int64_t)threads * OWN_CHUNK;
    // Thinner blocks cost less than a copy of the weights for each of many threads.
    const int64_t blocks_for_all = divide_up((int64_t)2 * threads, plan.panels);
    if (!enough_tiles && blocks_for_all <= filters / THINNEST_BLOCK)
        plan.filter_blocks = max64(plan.filter_blocks, blocks_for_all);
    bool too_few_blocks = plan.panels * plan.filter_blocks < (int64_t)2 * threads;
    bool own_tiles = enough_tiles || (too_few_blocks && plan.conv.tiles >= threads);
    // With several lots for each thread, one that is held up does not hold up the rest.
    int64_t affordable =
        min64(plan.conv.tiles / threads / SHORTEST_LOT, (int64_t)4 * FEW_WEIGHTS / plan.weight_count);
    plan.lots = own_tiles && threads > 1 ? threads * (int)clamp64(affordable, 1, MOST_LOTS) : 1;
    plan.lot_threads = own_tiles ? 1 : threads;
    plan.spread_parts = plan.lot_threads > 1 ? SPREAD_PARTS * plan.lot_threads : 1;
    plan.chunk_tiles = min64(own_tiles ? OWN_CHUNK : SHARED_CHUNK, divide_up(plan.conv.tiles, plan.lots));
    plan.bias_stride = round_up(filters, PANEL);
    plan.inputs = planes_by_panel(scheme->points, plan.chunk_tiles, channels);
    plan.gradients = planes_by_row(scheme->points, plan.chunk_tiles, filters);
    plan.keeps_points = own_tiles && plan.weight_count <= FEW_WEIGHTS;
    plan.results = plan.keeps_points ? planes_by_panel(scheme->filter_points, filters, channels)
                                     : planes_by_panel(scheme->filter_points,
                                                       divide_up(filters, plan.filter_blocks), PANEL);
    plan.inputs_at = workspace_reserve(call, min64(plan.lots, threads) * plan.inputs.size);
    plan.gradients_at = workspace_reserve(call, min64(plan.lots, threads) * plan.gradients.size);
    plan.results_at = workspace_reserve(call, threads * plan.results.size);
    plan.weight_parts_at = workspace_reserve(call, plan.lots > 1 ? plan.lots * plan.weight_count : 0);
    plan.bias_parts_at = workspace_reserve(call, plan.lots * plan.spread_parts * plan.bias_stride);
    *method =
        (ConvMethod){run, pool_copy(&call->pool, &plan, sizeof plan), scheme->name, .takes_prologue = true};
    return method->plan != NULL;
}
