// A task is one step of every sample, so each angle is worked out once.
#include "core/ops/rotary.h"

#include <string.h>

#include "kernels/cpu/kernel.h"

static bool prepare(CpuCall *call) {
    workspace_reserve(call,
                      call->threads *
                          round_up(((const RotaryAttributes *)call->op->attributes)->head_size, LINE_FLOATS));
    return true;
}

// `turns` is the cosines and then the sines. `sign` is -1 to turn back.
static void turn(float *restrict head, const float *restrict turns, int64_t half, float sign) {
    for (int64_t i = 0; i < half; i++) {
        const float low = head[i], high = head[half + i], sine = sign * turns[half + i];
        head[i] = low * turns[i] - high * sine;
        head[half + i] = high * turns[i] + low * sine;
    }
}

static void spread_head(float *restrict copies, int64_t count, const float *restrict x, int64_t size,
                        const float *turns) {
    memcpy(copies, x, (size_t)size * sizeof *x);
    if (turns)
        turn(copies, turns, size / 2, 1);
    for (int64_t copy = 1; copy < count; copy++)
        memcpy(copies + copy * size, copies, (size_t)size * sizeof *x);
}

static void sum_head(const float *restrict copies, int64_t count, float *restrict dx, int64_t size,
                     const float *turns) {
    memcpy(dx, copies, (size_t)size * sizeof *dx);
    for (int64_t copy = 1; copy < count; copy++)
        for (int64_t i = 0; i < size; i++)
            dx[i] += copies[copy * size + i];
    if (turns)
        turn(dx, turns, size / 2, -1);
}

static void run_step(const void *context, int64_t step, int thread) {
    const Op *op = ((const Work *)context)->call->op;
    const Operands *data = ((const Work *)context)->data;
    const RotaryAttributes *rotary = op->attributes;
    const int64_t size = rotary->head_size, x_heads = rotary->heads + 2 * rotary->key_heads;
    float *turns = (float *)data->workspace + thread * round_up(size, LINE_FLOATS);
    for (int pair = 0; pair < size / 2; pair++) {
        const double angle = rotary_angle(rotary, (int)step + data->step->position, pair);
        turns[pair] = (float)cos(angle);
        turns[size / 2 + pair] = (float)sin(angle);
    }
    for (int64_t row = step; row < tensor_rows(op->in[0]); row += op->in[0]->shape.dims[1])
        for (int head = 0; head < x_heads; head++) {
            const Range copies = rotary_copies(rotary, head);
            const int64_t in_x = (row * x_heads + head) * size,
                          in_y = (row * 3 * rotary->heads + copies.begin) * size;
            const float *own = rotary->base > 0 && head < rotary->heads + rotary->key_heads ? turns : NULL;
            if (op->type == &rotary_op)
                spread_head((float *)data->out[0] + in_y, copies.end - copies.begin,
                            (const float *)data->in[0] + in_x, size, own);
            else
                sum_head((const float *)data->in[0] + in_y, copies.end - copies.begin,
                         (float *)data->out[0] + in_x, size, own);
        }
}

static bool run(const CpuCall *call, const Operands *data) {
    const Tensor *x = call->op->in[0];
    parallel_for(threads_for_values(call->threads, tensor_count(x)), x->shape.dims[1], run_step,
                 &(Work){call, data});
    return true;
}

const CpuKernel rotary_kernel = {&rotary_op, run, prepare};
const CpuKernel rotary_backward_kernel = {&rotary_backward_op, run, prepare};
