#include "core/ops/pooling.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/epilogue.h"

SPECIALISED void pool_line(const Work *work, int64_t line, bool average) {
    const Op *op = work->call->op;
    const Window window = ((const PoolingAttributes *)op->attributes)->window;
    const int *from = op->in[0]->shape.dims, *to = op->out[0]->shape.dims, out_h = (int)(line % to[1]);
    const int64_t channels = from[3], width = from[2];
    const float *image = (const float *)work->data->in[0] + line / to[1] * from[1] * width * channels;
    const float share = 1 / ((float)window.kernel[0] * (float)window.kernel[1]);
    float *y = work->data->out[POOLING_Y], *winners = work->data->out[POOLING_WINNERS];
    Range rows = taps_inside(&window, 0, out_h, from[1]);
    for (int out_w = 0; out_w < to[2]; out_w++) {
        Range columns = taps_inside(&window, 1, out_w, from[2]);
        int64_t corner = window_source(&window, 0, out_h, 0) * width + window_source(&window, 1, out_w, 0);
        for (int64_t c = 0, at = (line * to[2] + out_w) * channels; c < channels; c += LANES, at += LANES) {
            Lanes lanes = first_lanes(channels - c);
            Vec result = splat(average ? 0 : -INFINITY), winner = splat(0);
            for (int64_t r = rows.begin; r < rows.end; r++)
                for (int64_t s = columns.begin; s < columns.end; s++) {
                    Vec value = load_some(image + (corner + r * width + s) * channels + c, lanes);
                    prefetch_to_l2(image + (corner + (r + window.stride[0]) * width + s) * channels + c);
                    winner = if_greater(value, result, (Vec)((IntVec){0} + (int)(r * window.kernel[1] + s)),
                                        winner);
                    result = average ? result + value : larger(result, value);
                }
            store_some(y + at, average ? result * share : result, lanes);
            if (!average && winners)
                store_some(winners + at, winner, lanes);
        }
    }
}

static void forward_line(const void *context, int64_t line, int thread) {
    (void)thread;
    const Work *work = context;
    if (((const PoolingAttributes *)work->call->op->attributes)->average)
        pool_line(work, line, true);
    else
        pool_line(work, line, false);
}

// Each input pixel gathers from its windows, so overlapping windows need no zeroing and no locks.
static void backward_line(const void *context, int64_t line, int thread) {
    (void)thread;
    const Work *work = context;
    const Op *op = work->call->op;
    const Window window = ((const PoolingAttributes *)op->attributes)->window;
    const Epilogue epilogue = epilogue_of(op, work->data);
    const int *from = op->out[0]->shape.dims, *to = op->in[POOLING_BACKWARD_DY]->shape.dims,
              h = (int)(line % from[1]);
    const int64_t channels = from[3], out_width = to[2], first_line = line / from[1] * to[1];
    const float *dy = work->data->in[POOLING_BACKWARD_DY],
                *winners = work->data->in[POOLING_BACKWARD_WINNERS];
    const float share = winners ? 1 : 1 / ((float)window.kernel[0] * (float)window.kernel[1]);
    Range rows = windows_over(&window, 0, h, to[1]);
    for (int w = 0; w < from[2]; w++) {
        Range columns = windows_over(&window, 1, w, to[2]);
        for (int64_t c = 0, at = (line * from[2] + w) * channels; c < channels; c += LANES, at += LANES) {
            Lanes lanes = first_lanes(channels - c);
            Vec sum = splat(0);
            for (int out_h = (int)rows.begin; out_h < rows.end; out_h++)
                for (int out_w = (int)columns.begin; out_w < columns.end; out_w++) {
                    int64_t source = ((first_line + out_h) * out_width + out_w) * channels + c;
                    int tap = (h - window_source(&window, 0, out_h, 0)) * window.kernel[1] + w -
                              window_source(&window, 1, out_w, 0);
                    Vec with = sum + load_some(dy + source, lanes);
                    sum = winners ? if_equal((IntVec)load_some(winners + source, lanes), (IntVec){0} + tap,
                                             with, sum)
                                  : with;
                }
            prefetch_stream(epilogue.out + at);
            epilogue_store(epilogue, at, sum * share, lanes);
        }
    }
}

// One task for each line of pixels in the result.
static bool run(const CpuCall *call, const Operands *data) {
    const Op *op = call->op;
    const int *dims = op->out[0]->shape.dims;
    int threads = threads_for_values(call->threads, max64(tensor_count(op->in[0]), tensor_count(op->out[0])));
    parallel_for(threads, (int64_t)dims[0] * dims[1], op->type == &pooling_op ? forward_line : backward_line,
                 &(Work){call, data});
    return true;
}

const CpuKernel pooling_kernel = {&pooling_op, run};
const CpuKernel pooling_backward_kernel = {&pooling_backward_op, run};
