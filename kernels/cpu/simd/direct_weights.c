// The direct weight gradient. For each group, and a chunk of pixels at a time,
//
//     weights[filters, taps * channels] += dy[pixels, filters]^T * patches[pixels, taps * channels]
//
// A task owns a block of the weights that fits its cache. Where blocks are few, the pixels are cut into lots
// too, each with its own sum.
#include "kernels/cpu/simd/column_sums.h"
#include "kernels/cpu/simd/gemm.h"
#include "kernels/cpu/simd/stencil.h"

enum { CHUNK = 96, MOST_FILTERS = 256, MOST_COLUMNS = 256 };

typedef struct {
    Stencil stencil;
    int64_t pixels, columns, weight_count; // columns: taps * channels of a group
    Chunks filter_blocks, column_blocks;   // of one group
    int64_t blocks, lots;
    bool whole_rows;         // the one block reads x and dy from start to end
    bool gathers, copies_dy; // otherwise they are read where they lie
    int64_t patch_stride, dy_stride;
    int threads;
    int64_t scratch, scratch_size, partials; // in the workspace
    ColumnSums bias;
} Plan;

typedef struct {
    const Plan *plan;
    const ConvOperands *data;
} Job;

// It may write a vector too many. NULL is the padding.
SPECIALISED void copy_run(const float *from, int64_t count, float *to) {
    for (int64_t i = 0; i < count; i += LANES)
        store(to + i, from ? load_some(from + i, first_lanes(count - i)) : splat(0));
}

// One task's block of the weights, at some pixels.
typedef struct {
    const float *x, *dy; // at the group's first channel, and at the block's first filter
    Range columns, pixels;
    int64_t filters;
    Anchor anchors[CHUNK];
} Chunk;

static void move_to(const Plan *plan, Range pixels, Chunk *chunk) {
    chunk->pixels = pixels;
    Cursor cursor = cursor_at(plan->stencil.phases, pixels.begin);
    for (int64_t i = 0; (plan->gathers || !plan->whole_rows) && i < pixels.end - pixels.begin; i++) {
        chunk->anchors[i] = stencil_anchor(&plan->stencil, cursor);
        cursor_advance(plan->stencil.phases, &cursor);
    }
}

static void gather_patches(const Plan *plan, const Chunk *chunk, float *patches) {
    const Side side = plan->stencil.source;
    const Range columns = chunk->columns;
    const int64_t depth = side.group, pixels = chunk->pixels.end - chunk->pixels.begin,
                  stride = plan->patch_stride;
    for (int64_t index = columns.begin / depth, column = columns.begin; column < columns.end;
         column = ++index * depth) {
        const Tap tap = plan->stencil.phases->taps[index];
        const float *x = chunk->x + (column - index * depth);
        const int64_t count = min64(columns.end, (index + 1) * depth) - column;
        for (int64_t i = 0; i < pixels; i++)
            copy_run(tap_source(side, x, chunk->anchors[i], tap, NULL), count,
                     patches + i * stride + column - columns.begin);
    }
}

static void fetch_run(const float *values, int64_t count) {
    for (int64_t i = 0; values && i < count; i += LINE_FLOATS)
        prefetch_to_l2(values + i);
}

// Of the taps, only the last `stride` along each axis meet pixels that no earlier window did.
static void fetch_pixels(const Plan *plan, const Chunk *chunk, Range pixels) {
    const Stencil *stencil = &plan->stencil;
    const int64_t depth = stencil->source.group, last = (chunk->columns.end - 1) / depth;
    const Tap *taps = stencil->phases->taps;
    for (int64_t index = chunk->columns.begin / depth; index <= last; index++) {
        int64_t first = max64(chunk->columns.begin - index * depth, 0),
                end = min64(chunk->columns.end - index * depth, depth);
        bool is_new = taps[index].offset[0] > taps[last].offset[0] - stencil->source_step[0] &&
                      taps[index].offset[1] > taps[last].offset[1] - stencil->source_step[1];
        for (int64_t i = pixels.begin; is_new && i < pixels.end; i++)
            fetch_run(tap_source(stencil->source, chunk->x + first, chunk->anchors[i], taps[index], NULL),
                      end - first);
    }
    for (int64_t i = pixels.begin; i < pixels.end; i++)
        fetch_run(chunk->dy + (chunk->pixels.begin + i) * stencil->result.channels, chunk->filters);
}

// A block that reads only part of each row fetches the next chunk's parts between its strips.
static void multiply_by_strips(const Plan *plan, const Gemm *product, const Chunk *next) {
    const int64_t strips = divide_up(product->rows, STRIP), pixels = next->pixels.end - next->pixels.begin;
    const int64_t each = divide_up(pixels, strips * divide_up(product->columns, PANEL));
    const int64_t height = product->rows / strips, taller = product->rows % strips;
    Gemm part = *product;
    for (int64_t column = 0, i = 0; column < product->columns; column += PANEL)
        for (int64_t strip = 0, row = 0; strip < strips; strip++, row += part.rows, i += each) {
            if (i < pixels)
                fetch_pixels(plan, next, (Range){i, min64(i + each, pixels)});
            part.rows = height + (strip < taller);
            part.columns = min64(PANEL, product->columns - column);
            part.a = product->a + row;
            part.b = product->b + column;
            part.c = product->c + row * product->c_row + column;
            gemm(&part);
        }
}

static void multiply_whole(const Plan *plan, Gemm product, const Chunk *next) {
    const int64_t channels = plan->stencil.source.channels, filters = next->filters;
    product.lookahead = &(Lookahead){.count = 0};
    lookahead_add(product.lookahead, next->dy,
                  (Range){next->pixels.begin * filters, next->pixels.end * filters});
    lookahead_add(product.lookahead, next->x,
                  (Range){next->pixels.begin * channels, next->pixels.end * channels});
    lookahead_pace(product.lookahead, product.rows * product.columns * product.depth);
    gemm(&product);
}

// Points the product at the chunk's operands, or at copies of them in `scratch`.
static void take_chunk(const Plan *plan, const Chunk *chunk, float *scratch, Gemm *product) {
    const int64_t channels = plan->stencil.source.channels, filters = plan->stencil.result.channels;
    const float *dy = chunk->dy + chunk->pixels.begin * filters;
    float *dy_copy = scratch + CHUNK * plan->patch_stride;
    product->depth = chunk->pixels.end - chunk->pixels.begin;
    if (plan->gathers)
        gather_patches(plan, chunk, scratch);
    for (int64_t i = 0; plan->copies_dy && i < product->depth; i++)
        copy_run(dy + i * filters, chunk->filters, dy_copy + i * plan->dy_stride);
    product->a = plan->copies_dy ? dy_copy : dy;
    product->a_depth = plan->copies_dy ? plan->dy_stride : filters;
    product->b = plan->gathers ? scratch : chunk->x + chunk->pixels.begin * channels + chunk->columns.begin;
    product->b_depth = plan->gathers ? plan->patch_stride : channels;
}

static void run_block(const void *context, int64_t index, int thread) {
    const Plan *plan = ((const Job *)context)->plan;
    const ConvOperands *data = ((const Job *)context)->data;
    int64_t lot = index / plan->blocks, line = index % plan->blocks / plan->column_blocks.tasks,
            group = line / plan->filter_blocks.tasks;
    Range columns = chunk_range(plan->column_blocks, index % plan->column_blocks.tasks);
    Range filters = chunk_range(plan->filter_blocks, line % plan->filter_blocks.tasks),
          own = even_share(plan->pixels, plan->lots, lot);
    int64_t first_filter = group * plan->stencil.result.group + filters.begin;
    float *sums = plan->lots > 1 ? data->workspace + plan->partials + lot * plan->weight_count : data->weight;
    Chunk chunk = {data->x + group * plan->stencil.source.group, data->y + first_filter, columns,
                   .filters = filters.end - filters.begin};
    Gemm product = {chunk.filters,
                    columns.end - columns.begin,
                    .a_row = 1,
                    .c = sums + first_filter * plan->columns + columns.begin,
                    .c_row = plan->columns,
                    .accumulate = plan->lots == 1 && data->accumulate};
    int64_t size = divide_up(own.end - own.begin, divide_up(own.end - own.begin, CHUNK));
    move_to(plan, (Range){own.begin, own.begin + size}, &chunk);
    for (; chunk.pixels.begin < own.end; product.accumulate = true) {
        take_chunk(plan, &chunk, data->workspace + plan->scratch + thread * plan->scratch_size, &product);
        move_to(plan, (Range){chunk.pixels.end, min64(own.end, chunk.pixels.end + size)}, &chunk);
        if (plan->whole_rows)
            multiply_whole(plan, product, &chunk);
        else
            multiply_by_strips(plan, &product, &chunk);
    }
}

static bool run(const void *context, const ConvOperands *data) {
    const Plan *plan = context;
    parallel_for(plan->threads, plan->lots * plan->blocks, run_block, &(Job){plan, data});
    if (plan->lots > 1)
        sum_parts(data->weight, data->workspace + plan->partials, plan->weight_count, plan->weight_count,
                  plan->lots, data->accumulate, plan->threads);
    if (data->bias)
        store_gradient(data->bias, column_sums(&plan->bias, data->workspace, data->y, NULL, NULL, NULL).sums,
                       plan->bias.width, data->accumulate);
    return true;
}

static Chunks blocks_of(int64_t count, int64_t most, int64_t multiple) {
    int64_t size = min64(count, round_up(divide_up(count, divide_up(count, most)), multiple));
    return chunks_by(count, size);
}

static int64_t padded_stride(int64_t count) {
    return odd_lines(count + LANES);
}

bool direct_weights_plan(CpuCall *call, Convolution conv, ConvDirection direction, ConvMethod *method) {
    Plan plan = {.pixels = tensor_rows(conv.y), .weight_count = tensor_count(conv.weight)};
    if (direction != CONV_WEIGHT_GRADIENT || !stencil_suits(conv))
        return true;
    if (!stencil_build(&call->pool, conv, direction, &plan.stencil))
        return false;
    const Side source = plan.stencil.source, result = plan.stencil.result;
    plan.columns = plan.weight_count / result.channels;
    plan.filter_blocks = blocks_of(result.group, MOST_FILTERS, STRIP);
    plan.column_blocks = blocks_of(plan.columns, MOST_COLUMNS, PANEL);
    plan.blocks = conv.groups * plan.filter_blocks.tasks * plan.column_blocks.tasks;
    plan.threads = threads_for_flops(call->threads, 2.0 * (double)plan.pixels * (double)plan.weight_count);
    int64_t wanted = plan.threads > 1 ? divide_up(4 * plan.threads, plan.blocks) : 1;
    plan.lots = clamp64(plan.pixels / CHUNK, 1, wanted);
    plan.whole_rows = plan.stencil.pixel_for_pixel && plan.blocks == 1;
    plan.gathers = !plan.stencil.pixel_for_pixel || crowds_the_cache(source.channels);
    plan.copies_dy = crowds_the_cache(result.channels);
    plan.patch_stride = padded_stride(plan.column_blocks.per_task);
    plan.dy_stride = padded_stride(plan.filter_blocks.per_task);
    plan.scratch_size = CHUNK * (plan.patch_stride + plan.dy_stride);
    plan.scratch = workspace_reserve(call, plan.threads * plan.scratch_size);
    plan.partials = workspace_reserve(call, plan.lots > 1 ? plan.lots * plan.weight_count : 0);
    plan.bias = column_sums_plan(call, plan.pixels, result.channels);
    *method = (ConvMethod){run, pool_copy(&call->pool, &plan, sizeof plan), "direct"};
    return method->plan != NULL;
}
