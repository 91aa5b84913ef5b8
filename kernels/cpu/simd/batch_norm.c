// Each direction reads its input twice: once for two sums a channel, and once for a map that is linear
// in each value, with coefficients made from those sums.
#include "core/ops/batch_norm.h"

#include "core/ops/activated_norm.h"
#include "core/ops/deferred_norm.h"
#include "kernels/cpu/prologue.h"
#include "kernels/cpu/simd/activations.h"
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
    bool from_the_end; // with no pass of sums between, the previous op left its last rows in the cache
} LinearMap;

// Each task starts a new stream through memory, so they are long where that leaves enough for every thread.
static Chunks map_chunks(const ColumnSums *plan) {
    enum { LONGEST = 8, TASKS_FOR_A_THREAD = 16 };
    const Chunks usual = chunks_of(plan->rows.count, plan->width);
    const int64_t rows =
        usual.per_task * clamp64(usual.tasks / TASKS_FOR_A_THREAD / plan->threads, 1, LONGEST);
    return chunks_by(usual.count, rows);
}

static bool is_forward(const Op *op) {
    return op->type == &batch_norm_op || op->type == &deferred_norm_op;
}

// By its last pass, an activated norm has put the activation's gradient in the place of dx.
static LinearMap linear_map(const CpuCall *call, const Operands *data) {
    const bool is_activated = call->op->type == &activated_norm_backward_op;
    const float *x = data->in[is_forward(call->op) ? NORM_X : NORM_BACKWARD_X],
                *dy = is_forward(call->op) ? NULL
                      : is_activated       ? data->out[NORM_X]
                                           : data->in[NORM_BACKWARD_DY];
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
                       map_chunks(&plan->sums),
                       !is_activated && data->in[NORM_TOTALS]};
}

// A `kind` other than none is the whole of a forward epilogue.
SPECIALISED void map_rows(LinearMap map, Range rows, ActivationKind kind) {
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t c = 0, at = row * map.channels; c < map.channels; c += LANES, at += LANES) {
            Lanes lanes = first_lanes(map.channels - c);
            Vec value = (load_some(map.x + at, lanes) - load(map.mean + c)) * load(map.x_factor + c) +
                        load(map.offset + c);
            prefetch_stream(map.x + at);
            prefetch_stream(map.epilogue.out + at);
            if (kind != ACTIVATION_NONE) {
                store_some(map.epilogue.out + at, activate((Activation){kind}, value), lanes);
                continue;
            }
            if (map.dy)
                value += load_some(map.dy + at, lanes) * load(map.dy_factor + c);
            epilogue_store(map.epilogue, at, value, lanes);
        }
}

static void apply_map(LinearMap map, Range rows) {
    const bool only_activates = !map.dy && !map.epilogue.addend && !map.epilogue.gate;
    if (only_activates && map.epilogue.activation.kind == ACTIVATION_SILU)
        map_rows(map, rows, ACTIVATION_SILU);
    else if (only_activates && map.epilogue.activation.kind == ACTIVATION_HARDSWISH)
        map_rows(map, rows, ACTIVATION_HARDSWISH);
    else
        map_rows(map, rows, ACTIVATION_NONE);
}

static void map_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const LinearMap *map = context;
    apply_map(*map, chunk_range(map->rows, map->from_the_end ? map->rows.tasks - 1 - index : index));
}

static void map_lines(const CpuCall *call, const Operands *data, Range lines) {
    const int64_t pixels = call->op->out[0]->shape.dims[2];
    apply_map(linear_map(call, data), (Range){lines.begin * pixels, lines.end * pixels});
}

// Its own sums are taken around the first row, which is near the mean, so that the variance does not cancel
// away.
static void measure_batch(const CpuCall *call, const Operands *data) {
    const BatchNormAttributes *norm = call->op->attributes;
    const ColumnSums *plan = &((const Plan *)call->plan)->sums;
    const float *x = data->in[NORM_X];
    float *running_mean = data->in[NORM_RUNNING_MEAN], *running_variance = data->in[NORM_RUNNING_VARIANCE];
    float *saved = data->out[NORM_SAVED];
    const double *given = data->in[NORM_TOTALS];
    const ColumnTotals totals =
        given ? (ColumnTotals){given, given + plan->width} : column_sums(plan, data->workspace, x, x, x, x);
    double rows = (double)plan->rows.count;
    for (int64_t c = 0; c < plan->width; c++) {
        double shift = totals.sums[c] / rows, variance = totals.products[c] / rows - shift * shift;
        variance = variance < 0 ? 0 : variance;
        saved[c] = (float)(given ? shift : x[c] + shift);
        saved[plan->width + c] = (float)(1 / sqrt(variance + norm->eps));
        running_mean[c] += norm->momentum * (saved[c] - running_mean[c]);
        running_variance[c] += norm->momentum * ((float)(variance * rows / (rows - 1)) - running_variance[c]);
    }
}

static void begin_forward(const CpuCall *call, const Operands *data) {
    const BatchNormAttributes *norm = call->op->attributes;
    const float *weight = data->in[NORM_WEIGHT], *bias = data->in[NORM_BIAS], *saved = data->out[NORM_SAVED];
    const float *running_mean = data->in[NORM_RUNNING_MEAN],
                *running_variance = data->in[NORM_RUNNING_VARIANCE];
    LinearMap map = linear_map(call, data);
    if (saved)
        measure_batch(call, data);
    for (int64_t c = 0; c < map.channels; c++) {
        float inverse_std = saved ? saved[map.channels + c] : 1 / sqrtf(running_variance[c] + norm->eps);
        map.mean[c] = saved ? saved[c] : running_mean[c];
        map.x_factor[c] = weight ? weight[c] * inverse_std : inverse_std;
        map.offset[c] = bias[c];
    }
}

// `totals` are those of dy, and of dy * (x - mean).
static void use_backward_totals(const CpuCall *call, const Operands *data, ColumnTotals totals) {
    const float *weight = data->in[NORM_BACKWARD_WEIGHT], *saved = data->in[NORM_BACKWARD_SAVED];
    float *dweight = data->out[NORM_WEIGHT];
    LinearMap map = linear_map(call, data);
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
}

static void begin_backward(const CpuCall *call, const Operands *data) {
    const ColumnSums *plan = &((const Plan *)call->plan)->sums;
    const float *dy = data->in[NORM_BACKWARD_DY], *mean = data->in[NORM_BACKWARD_SAVED];
    const double *given = data->in[NORM_TOTALS];
    double *centred = (void *)((float *)data->workspace + plan->totals);
    for (int64_t c = 0; given && c < plan->width; c++)
        centred[c] = given[plan->width + c] - mean[c] * given[c];
    use_backward_totals(call, data,
                        given
                            ? (ColumnTotals){given, centred}
                            : column_sums(plan, data->workspace, dy, NULL, data->in[NORM_BACKWARD_X], mean));
}

// Takes dy back through the activation, into the place of dx, and sums it on the way.
typedef struct {
    const ColumnSums *plan;
    float *workspace;
    LinearMap norm; // the forward one
    const float *dy;
    ActivationKind kind;
    const float *scale, *shift; // [samples, channels], or NULL
    int64_t places;             // rows of a sample
} Slopes;

enum { SLOPE_ROWS = 8 }; // summed in registers

// The rows are all of one sample.
SPECIALISED void add_slopes(const Slopes *job, Range rows, ActivationKind kind, float *partial) {
    const LinearMap norm = job->norm;
    const int64_t width = norm.channels, stride = job->plan->stride, own = rows.begin / job->places * width;
    const int64_t ahead = max64(SLOPE_ROWS * width, 1024);
    const float share = 1 / (float)job->places;
    for (int64_t c = 0, next = rows.begin * width + ahead; c < width; c += LANES) {
        const Lanes lanes = first_lanes(width - c);
        const Vec mean = load(norm.mean + c), factor = load(norm.x_factor + c),
                  offset = load(norm.offset + c);
        const Vec scale = job->scale ? load_some(job->scale + own + c, lanes) : splat(1),
                  shift = job->shift ? load_some(job->shift + own + c, lanes) * share : splat(0);
        Vec sum = splat(0), product = splat(0);
        for (int64_t at = rows.begin * width + c; at < rows.end * width; at += width, next += LANES) {
            const Vec centred = load_some(norm.x + at, lanes) - mean;
            const Vec value = (load_some(job->dy + at, lanes) * scale + shift) *
                              slope_at((Activation){kind}, centred * factor + offset);
            prefetch_to_l2(norm.x + next);
            prefetch_to_l2(job->dy + next);
            store_some(norm.epilogue.out + at, value, lanes);
            sum += value;
            product += value * centred;
        }
        store(partial + c, load(partial + c) + sum);
        store(partial + stride + c, load(partial + stride + c) + product);
    }
}

static void slopes_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Slopes *job = context;
    index = job->plan->rows.tasks - 1 - index; // the previous op left its last rows in the cache
    const Range all = chunk_range(job->plan->rows, index);
    float *partial = column_partials(job->plan, job->workspace, index);
    for (Range rows = {all.begin}; rows.begin < all.end; rows.begin = rows.end) {
        rows.end = min64(min64(rows.begin + SLOPE_ROWS, all.end), round_up(rows.begin + 1, job->places));
        if (job->kind == ACTIVATION_SILU)
            add_slopes(job, rows, ACTIVATION_SILU, partial);
        else
            add_slopes(job, rows, ACTIVATION_HARDSWISH, partial);
    }
}

static void begin_activated_backward(const CpuCall *call, const Operands *data) {
    const ColumnSums *plan = &((const Plan *)call->plan)->sums;
    const float *weight = data->in[NORM_BACKWARD_WEIGHT], *bias = data->in[ACTIVATED_BIAS],
                *saved = data->in[NORM_BACKWARD_SAVED];
    const Tensor *scale = call->op->in[ACTIVATED_SCALE];
    const Slopes job = {.plan = plan,
                        .workspace = data->workspace,
                        .norm = linear_map(call, data),
                        .dy = data->in[NORM_BACKWARD_DY],
                        .kind = ((const Activation *)call->op->attributes)->kind,
                        .scale = data->in[ACTIVATED_SCALE],
                        .shift = data->in[ACTIVATED_SHIFT],
                        .places = plan->rows.count / (scale ? tensor_rows(scale) : 1)};
    for (int64_t c = 0; c < plan->stride; c++) {
        const bool is_inside = c < plan->width;
        job.norm.mean[c] = is_inside ? saved[c] : 0;
        job.norm.x_factor[c] = is_inside ? (weight ? weight[c] : 1) * saved[plan->width + c] : 0;
        job.norm.offset[c] = is_inside ? bias[c] : 0;
    }
    parallel_for(plan->threads, plan->rows.tasks, slopes_chunk, &job);
    use_backward_totals(call, data, column_totals(plan, data->workspace, true));
}

// All but applying the map: the statistics or parameter gradients, and then its coefficients.
static void begin(const CpuCall *call, const Operands *data) {
    if (is_forward(call->op))
        begin_forward(call, data);
    else if (call->op->type == &batch_norm_backward_op)
        begin_backward(call, data);
    else
        begin_activated_backward(call, data);
}

static bool run(const CpuCall *call, const Operands *data) {
    const LinearMap map = linear_map(call, data);
    begin(call, data);
    if (data->out[0])
        parallel_for(((const Plan *)call->plan)->sums.threads, map.rows.tasks, map_chunk, &map);
    return true;
}

static bool hand_on_map(const CpuCall *call, const Operands *data) {
    const LinearMap map = linear_map(call, data);
    float *rows = data->out[0];
    begin_forward(call, data);
    for (int64_t c = 0; c < map.channels; c++) {
        rows[MAP_FACTOR * map.channels + c] = map.x_factor[c];
        rows[MAP_OFFSET * map.channels + c] = (float)(map.offset[c] - (double)map.mean[c] * map.x_factor[c]);
        rows[MAP_FLOOR * map.channels + c] = map.epilogue.activation.kind == ACTIVATION_RELU ? 0 : -INFINITY;
    }
    return true;
}

static bool prepare(CpuCall *call) {
    const Tensor *x = call->op->in[0];
    Plan plan = {column_sums_plan(call, tensor_rows(x), tensor_width(x))};
    plan.coefficients = workspace_reserve(call, 4 * plan.sums.stride);
    prologue_offer(call, (Piecework){map_lines, begin}, WHOLE_LINE);
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

const CpuKernel batch_norm_kernel = {&batch_norm_op, run, prepare};
const CpuKernel deferred_norm_kernel = {&deferred_norm_op, hand_on_map, prepare};
const CpuKernel batch_norm_backward_kernel = {&batch_norm_backward_op, run, prepare};
const CpuKernel activated_norm_backward_kernel = {&activated_norm_backward_op, run, prepare};
