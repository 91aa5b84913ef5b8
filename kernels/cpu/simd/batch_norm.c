// Each direction reads its input twice: once for two sums a channel, and once for a map that is linear
// in each value, with coefficients made from those sums.
#include "core/ops/batch_norm.h"

#include "kernels/cpu/simd/column_sums.h"
#include "kernels/cpu/simd/epilogue.h"

typedef struct {
    ColumnSums sums;
    int64_t coefficients; // in the workspace
} Plan;

// out = (x - mean) * x_factor + dy * dy_factor + offset, where only the backward pass has dy.
typedef struct {
    float *mean, *x_factor, *dy_factor, *offset; // [channels]
    const float *x, *dy;
    Epilogue epilogue;
    int64_t channels;
    Chunks rows;
} LinearMap;

static bool prepare(CpuCall *call) {
    const Tensor *x = call->op->in[0];
    Plan plan = {column_sums_plan(call, tensor_rows(x), tensor_width(x))};
    plan.coefficients = workspace_reserve(call, 4 * plan.sums.stride);
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

static LinearMap linear_map(const CpuCall *call, const Operands *data, const float *x, const float *dy) {
    const Plan *plan = call->plan;
    float *start = (float *)data->workspace + plan->coefficients;
    int64_t stride = plan->sums.stride, channels = plan->sums.width;
    return (LinearMap){start,
                       start + stride,
                       start + 2 * stride,
                       start + 3 * stride,
                       x,
                       dy,
                       epilogue_of(call->op, data),
                       channels,
                       chunks_of(plan->sums.rows.count, channels)};
}

static void map_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const LinearMap map = *(const LinearMap *)context;
    Range rows = chunk_range(map.rows, index);
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t c = 0, at = row * map.channels; c < map.channels; c += LANES, at += LANES) {
            Lanes lanes = first_lanes(map.channels - c);
            Vec value = (load_some(map.x + at, lanes) - load(map.mean + c)) * load(map.x_factor + c) +
                        load(map.offset + c);
            prefetch_stream(map.x + at);
            prefetch_stream(map.epilogue.out + at);
            if (map.dy)
                value += load_some(map.dy + at, lanes) * load(map.dy_factor + c);
            epilogue_store(map.epilogue, at, value, lanes);
        }
}

// Sums are taken around the first row, which is near the mean, so that the variance does not cancel away.
static void measure_batch(const CpuCall *call, const Operands *data) {
    const BatchNormAttributes *norm = call->op->attributes;
    const ColumnSums *plan = &((const Plan *)call->plan)->sums;
    const float *x = data->in[NORM_X];
    float *running_mean = data->in[NORM_RUNNING_MEAN], *running_variance = data->in[NORM_RUNNING_VARIANCE];
    float *saved = data->out[NORM_SAVED];
    ColumnTotals totals = column_sums(plan, data->workspace, x, x, x, x);
    double rows = (double)plan->rows.count;
    for (int64_t c = 0; c < plan->width; c++) {
        double shift = totals.sums[c] / rows, variance = totals.products[c] / rows - shift * shift;
        variance = variance < 0 ? 0 : variance;
        saved[c] = (float)(x[c] + shift);
        saved[plan->width + c] = (float)(1 / sqrt(variance + norm->eps));
        running_mean[c] += norm->momentum * (saved[c] - running_mean[c]);
        running_variance[c] += norm->momentum * ((float)(variance * rows / (rows - 1)) - running_variance[c]);
    }
}

static bool forward(const CpuCall *call, const Operands *data) {
    const BatchNormAttributes *norm = call->op->attributes;
    const float *weight = data->in[NORM_WEIGHT], *bias = data->in[NORM_BIAS], *saved = data->out[NORM_SAVED];
    const float *running_mean = data->in[NORM_RUNNING_MEAN],
                *running_variance = data->in[NORM_RUNNING_VARIANCE];
    LinearMap map = linear_map(call, data, data->in[NORM_X], NULL);
    if (saved)
        measure_batch(call, data);
    for (int64_t c = 0; c < map.channels; c++) {
        float inverse_std = saved ? saved[map.channels + c] : 1 / sqrtf(running_variance[c] + norm->eps);
        map.mean[c] = saved ? saved[c] : running_mean[c];
        map.x_factor[c] = weight ? weight[c] * inverse_std : inverse_std;
        map.offset[c] = bias[c];
    }
    parallel_for(((const Plan *)call->plan)->sums.threads, map.rows.tasks, map_chunk, &map);
    return true;
}

const CpuKernel batch_norm_kernel = {&batch_norm_op, forward, prepare};

static bool backward(const CpuCall *call, const Operands *data) {
    const ColumnSums *plan = &((const Plan *)call->plan)->sums;
    const float *weight = data->in[NORM_BACKWARD_WEIGHT], *saved = data->in[NORM_BACKWARD_SAVED];
    float *dweight = data->out[NORM_WEIGHT];
    LinearMap map = linear_map(call, data, data->in[NORM_BACKWARD_X], data->in[NORM_BACKWARD_DY]);
    ColumnTotals totals = column_sums(plan, data->workspace, map.dy, NULL, map.x, saved);
    store_gradient(data->out[NORM_BIAS], totals.sums, map.channels, call->op->accumulate);
    for (int64_t c = 0; c < map.channels; c++) {
        double inverse_std = saved[map.channels + c], product = totals.products[c] * inverse_std;
        double factor = weight ? weight[c] * inverse_std : inverse_std, rows = (double)map.rows.count;
        if (dweight)
            dweight[c] = (float)product + (call->op->accumulate ? dweight[c] : 0);
        map.mean[c] = saved[c];
        map.dy_factor[c] = (float)factor;
        map.x_factor[c] = (float)(-factor * inverse_std * product / rows);
        map.offset[c] = (float)(-factor * totals.sums[c] / rows);
    }
    if (data->out[NORM_X])
        parallel_for(plan->threads, map.rows.tasks, map_chunk, &map);
    return true;
}

const CpuKernel batch_norm_backward_kernel = {&batch_norm_backward_op, backward, prepare};
