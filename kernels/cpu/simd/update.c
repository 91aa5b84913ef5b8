// Clipping, decay, the moments and the step in one pass, which runs at the speed of memory.
#include "core/ops/update.h"

#include "core/ops/average.h"
#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/vec.h"

static Chunks chunks_for(const Op *op) {
    return chunks_of(tensor_count(op->in[0]), 1);
}

static void for_each_chunk(const CpuCall *call, const Operands *data, Task *task) {
    Chunks values = chunks_for(call->op);
    parallel_for(threads_for_values(call->threads, values.count), values.tasks, task, &(Work){call, data});
}

static void update_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const UpdateAttributes update = *(const UpdateAttributes *)work->call->op->attributes;
    const StepValues step = *work->data->step;
    const float *gradients = work->data->in[UPDATE_GRADIENTS];
    float *parameters = work->data->in[UPDATE_PARAMETERS];
    float *firsts = work->data->in[UPDATE_FIRST_MOMENT], *seconds = work->data->in[UPDATE_SECOND_MOMENT];
    const UpdateConstants all = update_constants(&update, &step, work->data->in[UPDATE_FACTOR]);
    if (all.gradient_factor < 0)
        return;
    const Range range = chunk_range(chunks_for(work->call->op), index);
    for (int64_t i = range.begin; i < range.end; i += LANES) {
        Lanes lanes = first_lanes(range.end - i);
        Vec parameter = load_some(parameters + i, lanes);
        Vec gradient = load_some(gradients + i, lanes) * all.gradient_factor + all.pull * parameter,
            direction = gradient;
        if (all.adam) {
            direction = load_some(firsts + i, lanes);
            direction += (1 - step.momentum) * (gradient - direction);
            store_some(firsts + i, direction, lanes);
        }
        if (seconds) {
            Vec second = load_some(seconds + i, lanes);
            second += update.square_rate * (gradient * gradient - second);
            store_some(seconds + i, second, lanes);
            direction /= square_root(second) * all.root_scale + update.eps;
        }
        if (firsts && !all.adam) {
            Vec velocity = step.momentum * load_some(firsts + i, lanes) + direction;
            store_some(firsts + i, velocity, lanes);
            direction = update.nesterov ? direction + step.momentum * velocity : velocity;
        }
        store_some(parameters + i, parameter * all.shrink - all.step_size * direction, lanes);
    }
}

static bool run_update(const CpuCall *call, const Operands *data) {
    for_each_chunk(call, data, update_chunk);
    return true;
}

const CpuKernel update_kernel = {&update_op, run_update};

// The chunks of FACTOR_HALF_GRADIENTS, which are floats here too, follow those of the first input.
static Chunks half_chunks_for(const Op *op) {
    return chunks_of(op->in[FACTOR_HALF_GRADIENTS] ? tensor_count(op->in[FACTOR_HALF_GRADIENTS]) : 0, 1);
}

static void square_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Op *op = work->call->op;
    const int64_t half_index = index - chunks_for(op).tasks;
    const float *values = work->data->in[half_index < 0 ? FACTOR_GRADIENTS : FACTOR_HALF_GRADIENTS];
    const Range range =
        half_index < 0 ? chunk_range(chunks_for(op), index) : chunk_range(half_chunks_for(op), half_index);
    Vec sum = splat(0);
    for (int64_t i = range.begin; i < range.end; i += LANES) {
        Vec value = load_some(values + i, first_lanes(range.end - i));
        sum += value * value;
    }
    ((float *)work->data->workspace)[index] = sum_lanes(sum);
}

static bool prepare_factor(CpuCall *call) {
    workspace_reserve(call, chunks_for(call->op).tasks + half_chunks_for(call->op).tasks);
    return true;
}

static bool run_factor(const CpuCall *call, const Operands *data) {
    const int64_t tasks = chunks_for(call->op).tasks + half_chunks_for(call->op).tasks;
    parallel_for(threads_for_values(call->threads, chunks_for(call->op).count), tasks, square_chunk,
                 &(Work){call, data});
    double sum = 0;
    for (int64_t task = 0; task < tasks; task++)
        sum += ((const float *)data->workspace)[task];
    *(float *)data->out[0] = gradient_factor(*(const GradientFactorAttributes *)call->op->attributes, sum,
                                             data->in[FACTOR_SCALER]);
    return true;
}

const CpuKernel gradient_factor_kernel = {&gradient_factor_op, run_factor, prepare_factor};

static void average_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const float *values = work->data->in[AVERAGE_VALUES], rate = work->data->step->average_rate;
    float *kept = work->data->in[AVERAGE_KEPT];
    const Range range = chunk_range(chunks_for(work->call->op), index);
    for (int64_t i = range.begin; i < range.end; i += LANES) {
        Lanes lanes = first_lanes(range.end - i);
        Vec average = load_some(kept + i, lanes);
        store_some(kept + i, average + rate * (load_some(values + i, lanes) - average), lanes);
    }
}

static bool run_average(const CpuCall *call, const Operands *data) {
    for_each_chunk(call, data, average_chunk);
    return true;
}

const CpuKernel average_kernel = {&average_op, run_average};
