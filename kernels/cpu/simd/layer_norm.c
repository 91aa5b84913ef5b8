// A row is read from memory once, and then from the cache.
#include "core/ops/layer_norm.h"

#include "kernels/cpu/simd/column_sums.h"
#include "kernels/cpu/simd/epilogue.h"

enum { FEWEST_ROWS = 16, MOST_ROWS = 256 }; // for a task: its sums stay small, and exact enough in float

// Runs `body` for each vector of a row, with `i` and `lanes`. Only the last vector pays for a mask.
#define EACH_VECTOR(width, body)                        \
    do {                                                \
        int64_t i = 0;                                  \
        for (; i + LANES <= (width); i += LANES) {      \
            const Lanes lanes = first_lanes(LANES);     \
            body;                                       \
        }                                               \
        if (i < (width)) {                              \
            const Lanes lanes = first_lanes((width)-i); \
            body;                                       \
        }                                               \
    } while (0)

static Chunks chunks_for(const Op *op) {
    int64_t rows = tensor_rows(op->in[0]);
    int64_t per_task = clamp64(TASK_VALUES / 2 / tensor_width(op->in[0]), FEWEST_ROWS, MOST_ROWS);
    return chunks_by(rows, per_task);
}

// A value costs a few times what it does in a plain pass through memory.
static void for_each_chunk(const CpuCall *call, const Operands *data, Task *task) {
    parallel_for(threads_for_values(call->threads, 4 * tensor_count(call->op->in[0])),
                 chunks_for(call->op).tasks, task, &(Work){call, data});
}

SPECIALISED Vec squared_distance(const float *x, float mean, Lanes lanes, int64_t count) {
    Vec distance = where_first(count, load_some(x, lanes) - mean, splat(0));
    return distance * distance;
}

// Each stage takes several rows, so that one row's sum across lanes need not wait for another's.
static void normalise_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Op *op = ((const Work *)context)->call->op;
    const Operands *data = ((const Work *)context)->data;
    const Epilogue epilogue = epilogue_of(op, data);
    const Range rows = chunk_range(chunks_for(op), index);
    const int64_t width = tensor_width(op->in[0]), count = rows.end - rows.begin, start = rows.begin * width;
    const float *x = (const float *)data->in[NORM_X] + start, *weight = data->in[NORM_WEIGHT],
                *bias = data->in[NORM_BIAS];
    const LayerNormAttributes norm = *(const LayerNormAttributes *)op->attributes;
    const float share = 1 / (float)width;
    float own[2 * MOST_ROWS],
        *saved = data->out[NORM_SAVED] ? (float *)data->out[NORM_SAVED] + 2 * rows.begin : own;
    for (int64_t row = 0; row < count; row++) {
        Vec sum = splat(0);
        if (!norm.is_rms)
            EACH_VECTOR(width, sum += load_some(x + row * width + i, lanes));
        saved[2 * row] = sum_lanes(sum) * share;
    }
    for (int64_t row = 0; row < count; row++) {
        Vec sum = splat(0);
        EACH_VECTOR(width, sum += squared_distance(x + row * width + i, saved[2 * row], lanes, width - i));
        saved[2 * row + 1] = 1 / sqrtf(sum_lanes(sum) * share + norm.eps);
    }
    for (int64_t row = 0; row < count; row++) {
        const float mean = saved[2 * row], inverse_std = saved[2 * row + 1];
        EACH_VECTOR(width, {
            Vec normal = (load_some(x + row * width + i, lanes) - mean) * inverse_std;
            Vec offset = bias ? load_some(bias + i, lanes) : splat(0);
            epilogue_store(epilogue, start + row * width + i, normal * load_some(weight + i, lanes) + offset,
                           lanes);
        });
    }
}

static bool forward(const CpuCall *call, const Operands *data) {
    for_each_chunk(call, data, normalise_chunk);
    return true;
}

const CpuKernel layer_norm_kernel = {&layer_norm_op, forward};

// The workspace is partials[tasks, 2, stride]: each task's share of the weight's gradient, and of the bias's.
static int64_t partial_stride(const Op *op) {
    return round_up(tensor_width(op->in[0]), LINE_FLOATS);
}

static bool prepare_backward(CpuCall *call) {
    workspace_reserve(call, chunks_for(call->op).tasks * 2 * partial_stride(call->op));
    return true;
}

static void differentiate_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Op *op = ((const Work *)context)->call->op;
    const Operands *data = ((const Work *)context)->data;
    const Epilogue epilogue = epilogue_of(op, data);
    const Range rows = chunk_range(chunks_for(op), index);
    const int64_t width = tensor_width(op->in[0]), stride = partial_stride(op);
    const float *dy = data->in[NORM_BACKWARD_DY], *x = data->in[NORM_BACKWARD_X];
    const float *weight = data->in[NORM_BACKWARD_WEIGHT], *saved = data->in[NORM_BACKWARD_SAVED];
    float *dweight = (float *)data->workspace + index * 2 * stride, *dbias = dweight + stride;
    const bool is_rms = ((const LayerNormAttributes *)op->attributes)->is_rms;
    float means[MOST_ROWS][2]; // of the normalised values' gradients, and of those times the values
    memset(dweight, 0, 2 * (size_t)stride * sizeof *dweight);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float mean = saved[2 * row], inverse_std = saved[2 * row + 1];
        Vec sum = splat(0), product = splat(0);
        EACH_VECTOR(width, {
            Vec slope = load_some(dy + row * width + i, lanes);
            Vec scaled = slope * (load_some(x + row * width + i, lanes) - mean) * inverse_std;
            sum += slope * load_some(weight + i, lanes);
            product += scaled * load_some(weight + i, lanes);
            store(dweight + i, load(dweight + i) + scaled);
            store(dbias + i, load(dbias + i) + slope);
        });
        means[row - rows.begin][0] = is_rms ? 0 : sum_lanes(sum) / (float)width;
        means[row - rows.begin][1] = sum_lanes(product) / (float)width;
    }
    for (int64_t row = rows.begin; epilogue.out && row < rows.end; row++) {
        const float mean = saved[2 * row], inverse_std = saved[2 * row + 1];
        const float offset = means[row - rows.begin][0], tilt = means[row - rows.begin][1] * inverse_std;
        EACH_VECTOR(width, {
            Vec slope = load_some(dy + row * width + i, lanes) * load_some(weight + i, lanes) - offset;
            slope -= (load_some(x + row * width + i, lanes) - mean) * tilt;
            epilogue_store(epilogue, row * width + i, slope * inverse_std, lanes);
        });
    }
}

static void add_partials(const Op *op, const float *partials, float *gradient) {
    const int64_t width = tensor_width(op->in[0]), stride = partial_stride(op), tasks = chunks_for(op).tasks;
    for (int64_t i = 0; gradient && i < width; i += LANES) {
        double totals[LANES] = {0};
        for (int64_t task = 0; task < tasks; task++)
            for (int lane = 0; lane < LANES; lane++)
                totals[lane] += partials[task * 2 * stride + i + lane];
        store_gradient(gradient + i, totals, min64(LANES, width - i), op->accumulate);
    }
}

static bool backward(const CpuCall *call, const Operands *data) {
    for_each_chunk(call, data, differentiate_chunk);
    add_partials(call->op, data->workspace, data->out[NORM_WEIGHT]);
    add_partials(call->op, (const float *)data->workspace + partial_stride(call->op), data->out[NORM_BIAS]);
    return true;
}

const CpuKernel layer_norm_backward_kernel = {&layer_norm_backward_op, backward, prepare_backward};
