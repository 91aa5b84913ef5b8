#include "core/ops/pooling.h"

#include "kernels/cpu/prologue.h"
#include "kernels/cpu/simd/norm_map.h"
#include "kernels/cpu/simd/totals.h"

// Winners are I32 or U8, and a Vec holds them as integers.
typedef struct {
    void *values; // NULL where there are none
    bool in_bytes;
} Winners;

static Winners winners_of(const Tensor *tensor, void *values) {
    return (Winners){values, tensor && tensor->dtype == DTYPE_U8};
}

SPECIALISED void store_winners(Winners winners, int64_t at, Vec taps, int64_t count) {
    if (winners.in_bytes)
        store_as_bytes((uint8_t *)winners.values + at, (IntVec)taps, count);
    else
        store_some((float *)winners.values + at, taps, first_lanes(count));
}

SPECIALISED IntVec load_winners(Winners winners, int64_t at, int64_t count) {
    return winners.in_bytes ? load_from_bytes((const uint8_t *)winners.values + at, count)
                            : (IntVec)load_some((const float *)winners.values + at, first_lanes(count));
}

SPECIALISED void pool_line(const Work *work, int64_t line, bool average, const float *norm_map) {
    const Op *op = work->call->op;
    const Window window = ((const PoolingAttributes *)op->attributes)->window;
    const int *from = op->in[0]->shape.dims, *to = op->out[0]->shape.dims, out_h = (int)(line % to[1]);
    const int64_t channels = from[3], width = from[2];
    const float *image = (const float *)work->data->in[0] + line / to[1] * from[1] * width * channels;
    const float share = 1 / ((float)window.kernel[0] * (float)window.kernel[1]);
    float *y = work->data->out[POOLING_Y];
    const Winners winners = winners_of(op->out[POOLING_WINNERS], work->data->out[POOLING_WINNERS]);
    Range rows = taps_inside(&window, 0, out_h, from[1]);
    for (int out_w = 0; out_w < to[2]; out_w++) {
        Range columns = taps_inside(&window, 1, out_w, from[2]);
        int64_t corner = window_source(&window, 0, out_h, 0) * width + window_source(&window, 1, out_w, 0);
        for (int64_t c = 0, at = (line * to[2] + out_w) * channels; c < channels; c += LANES, at += LANES) {
            Lanes lanes = first_lanes(channels - c);
            Vec result = splat(average ? 0 : -INFINITY), winner = splat(0);
            const NormMap norm = norm_map_at(norm_map, channels, c);
            for (int64_t r = rows.begin; r < rows.end; r++)
                for (int64_t s = columns.begin; s < columns.end; s++) {
                    Vec value = load_some(image + (corner + r * width + s) * channels + c, lanes);
                    value = norm_map ? normalised(norm, value) : value;
                    prefetch_to_l2(image + (corner + (r + window.stride[0]) * width + s) * channels + c);
                    winner = if_greater(value, result, (Vec)((IntVec){0} + (int)(r * window.kernel[1] + s)),
                                        winner);
                    result = average ? result + value : larger_or_nan(value, result);
                }
            store_some(y + at, average ? result * share : result, lanes);
            if (!average && winners.values)
                store_winners(winners, at, winner, channels - c);
        }
    }
}

static void forward_line(const Work *work, int64_t line) {
    const float *norm_map = work->data->in[MAP_OF_X];
    if (((const PoolingAttributes *)work->call->op->attributes)->average)
        pool_line(work, line, true, norm_map);
    else if (norm_map)
        pool_line(work, line, false, norm_map);
    else
        pool_line(work, line, false, NULL);
}

// Global average pooling reads its one line in order, rather than a vector of channels at a time.
static void average_line(const Work *work, int64_t line) {
    enum { AT_ONCE = 8 };
    const int64_t places = work->call->op->in[0]->shape.dims[2],
                  channels = tensor_width(work->call->op->in[0]);
    const float *x = (const float *)work->data->in[0] + line * places * channels;
    float *y = (float *)work->data->out[POOLING_Y] + line * channels;
    for (int64_t first = 0; first < places; first += AT_ONCE)
        for (int64_t c = 0, end = min64(first + AT_ONCE, places); c < channels; c += LANES) {
            Lanes lanes = first_lanes(channels - c);
            Vec sum = splat(0);
            for (int64_t place = first; place < end; place++) {
                prefetch_to_l2(x + (place + 2 * AT_ONCE) * channels + c);
                sum += load_some(x + place * channels + c, lanes);
            }
            sum += first ? load_some(y + c, lanes) : splat(0);
            store_some(y + c, end == places ? sum / (float)places : sum, lanes);
        }
}

// The windows over one pixel of the input.
typedef struct {
    const float *dy;
    Winners winners;
    int64_t first;                 // where the first of them is in those two
    int64_t line, channels;        // from one window to the next, down and across
    int tap, tap_down, tap_across; // which of the first's taps the pixel is, and how that falls
    float share;
    const float *partner;  // of the totals; may be NULL
    const float *norm_map; // may be NULL
} Cover;

SPECIALISED void gather_pixel(Cover cover, int rows, int columns, Epilogue epilogue, int64_t at) {
    for (int64_t c = 0; c < cover.channels; c += LANES) {
        Lanes lanes = first_lanes(cover.channels - c);
        Vec sum = splat(0);
        for (int row = 0; row < rows; row++)
            for (int column = 0; column < columns; column++) {
                int64_t source = cover.first + row * cover.line + column * cover.channels + c;
                int tap = cover.tap - row * cover.tap_down - column * cover.tap_across;
                Vec with = sum + load_some(cover.dy + source, lanes);
                sum = cover.winners.values ? if_equal(load_winners(cover.winners, source, cover.channels - c),
                                                      (IntVec){0} + tap, with, sum)
                                           : with;
            }
        prefetch_stream(epilogue.out + at + c);
        if (epilogue.addend)
            prefetch_stream(epilogue.addend + at + c);
        if (epilogue.gate)
            prefetch_stream(epilogue.gate + at + c);
        if (cover.partner)
            prefetch_stream(cover.partner + at + c);
        if (cover.norm_map && epilogue.gate)
            epilogue_store_mapped(epilogue, norm_map_at(cover.norm_map, cover.channels, c), at + c,
                                  sum * cover.share, lanes);
        else
            epilogue_store(epilogue, at + c, sum * cover.share, lanes);
    }
}

// Each input pixel gathers from its windows, so overlapping windows need no zeroing and no locks.
static void backward_line(const Work *work, int64_t line) {
    const Op *op = work->call->op;
    const Window window = ((const PoolingAttributes *)op->attributes)->window;
    const Epilogue epilogue = epilogue_of(op, work->data);
    const int *from = op->out[0]->shape.dims, *to = op->in[POOLING_BACKWARD_DY]->shape.dims,
              h = (int)(line % from[1]);
    void *winners = work->data->in[POOLING_BACKWARD_WINNERS];
    const Range rows = windows_over(&window, 0, h, to[1]);
    const int down = (int)(rows.end - rows.begin);
    Cover cover = {.dy = work->data->in[POOLING_BACKWARD_DY],
                   .winners = winners_of(op->in[POOLING_BACKWARD_WINNERS], winners),
                   .line = (int64_t)to[2] * to[3],
                   .channels = to[3],
                   .tap_down = window.stride[0] * window.kernel[1],
                   .tap_across = window.stride[1],
                   .share = winners ? 1 : 1 / ((float)window.kernel[0] * (float)window.kernel[1]),
                   .partner = work->data->in[TOTALS_PARTNER],
                   .norm_map = work->data->in[MAP_OF_X]};
    const int64_t first_line = line / from[1] * to[1] + rows.begin;
    for (int w = 0; w < from[2]; w++) {
        Range columns = windows_over(&window, 1, w, to[2]);
        int across = (int)(columns.end - columns.begin);
        cover.first = down > 0 && across > 0 ? first_line * cover.line + columns.begin * cover.channels : 0;
        int64_t at = (line * from[2] + w) * cover.channels;
        cover.tap = (h - window_source(&window, 0, (int)rows.begin, 0)) * window.kernel[1] + w -
                    window_source(&window, 1, (int)columns.begin, 0);
        if (down == 1 && across == 1)
            gather_pixel(cover, 1, 1, epilogue, at);
        else
            gather_pixel(cover, down, across, epilogue, at);
    }
}

typedef void LineKernel(const Work *work, int64_t line);

static LineKernel *kernel_for(const Op *op) {
    const PoolingAttributes *pooling = op->attributes;
    const Window *window = &pooling->window;
    if (op->type == &pooling_backward_op)
        return backward_line;
    bool whole_lines = window->kernel[0] == 1 && window->stride[0] == 1 &&
                       window->kernel[1] == op->in[0]->shape.dims[2] && window->padding[1] == 0;
    return pooling->average && whole_lines ? average_line : forward_line;
}

static void pool_lines(const CpuCall *call, const Operands *data, Range lines) {
    LineKernel *kernel = kernel_for(call->op);
    for (int64_t line = lines.begin; line < lines.end; line++)
        kernel(&(Work){call, data}, line);
}

// The tasks share out the lines of pixels in the result.
typedef struct {
    Chunks lines;
    TotalsPlan totals;
} Plan;

static bool prepare(CpuCall *call) {
    enum { PIXELS_FOR_TOTALS = 128 }; // so that a task's sums stay small beside its rows
    const Op *op = call->op;
    const int *dims = op->out[0]->shape.dims;
    const int64_t lines = (int64_t)dims[0] * dims[1],
                  each = op->out[OP_TOTALS] ? divide_up(PIXELS_FOR_TOTALS, dims[2]) : 1;
    Plan plan = {chunks_by(lines, each)};
    call->threads =
        threads_for_values(call->threads, max64(tensor_count(op->in[0]), tensor_count(op->out[0])));
    plan.totals = totals_plan(call, plan.lines.tasks);
    prologue_offer(call, (Piecework){pool_lines}, WHOLE_LINE);
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

static void pool_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Plan *plan = work->call->plan;
    const Range lines = chunk_range(plan->lines, index);
    const int64_t pixels = work->call->op->out[0]->shape.dims[2];
    pool_lines(work->call, work->data, lines);
    if (plan->totals.tasks)
        totals_add_range(&plan->totals, totals_of(work->data), index,
                         (Range){lines.begin * pixels, lines.end * pixels});
}

static bool run(const CpuCall *call, const Operands *data) {
    const Plan *plan = call->plan;
    parallel_for(call->threads, plan->lines.tasks, pool_chunk, &(Work){call, data});
    totals_finish(&plan->totals, totals_of(data));
    return true;
}

static bool applies_maps(const Op *op) {
    return kernel_for(op) != average_line;
}

const CpuKernel pooling_kernel = {&pooling_op, run, prepare, applies_maps};
const CpuKernel pooling_backward_kernel = {&pooling_backward_op, run, prepare, applies_maps};
