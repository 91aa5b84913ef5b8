// Convolution as a product with patches of the input, gathered a few rows at a time into the cache.
// It is for first layers, whose few channels leave other methods with mostly empty vectors.
#include "kernels/cpu/simd/column_sums.h"
#include "kernels/cpu/simd/conv.h"
#include "kernels/cpu/simd/gemm.h"
#include "kernels/cpu/simd/transpose.h"

enum { MOST_CHANNELS = 15, MOST_DEPTH = 1024, PATCH_ROWS = 96 };

// Each patch ends in a 1, so that the bias is one more row of the weights, in both directions.
typedef struct {
    Convolution conv;
    int64_t depth, filters; // depth: values in a patch, without the 1
    int64_t patch_stride, filter_stride;
    Chunks pixels;
    int threads;
    TotalsPlan totals;
    int64_t patches; // in the workspace: [threads, PATCH_ROWS, patch_stride]
    int64_t weights; // [depth + 1, filter_stride]; for their gradient, one for each thread
} Plan;

typedef struct {
    const Plan *plan;
    const ConvOperands *data;
} Job;

// Copies x[left .. left + count) of one line of pixels, with zeros outside it. It may write a vector too
// many.
SPECIALISED void copy_run(const float *line, int64_t line_size, int64_t left, int64_t count, float *to) {
    const bool is_inside = line && left >= 0 && left + count <= line_size;
    if (is_inside && count <= LANES)
        store(to, load_some(line + left, first_lanes(count)));
    else if (is_inside)
        for (int64_t i = 0; i < count; i += LANES)
            store(to + i, load_some(line + left + i, first_lanes(count - i)));
    else
        for (int64_t i = 0; i < count; i++)
            to[i] = line && left + i >= 0 && left + i < line_size ? line[left + i] : 0;
}

static float *gather_patches(const Job *job, Range pixels, int thread) {
    const Plan plan = *job->plan;
    const Window window = *plan.conv.window;
    const int *from = plan.conv.x->shape.dims, *to = plan.conv.y->shape.dims, height = from[1];
    const int64_t channels = from[3], line_size = from[2] * channels, run = window.kernel[1] * channels;
    const float *x = job->data->x;
    float *patches = job->data->workspace + plan.patches + (int64_t)thread * PATCH_ROWS * plan.patch_stride;
    for (int64_t first = pixels.begin, count = 0; first < pixels.end; first += count) { // a line at a time
        const int64_t sample = first / to[2] / to[1], step = window.stride[1] * channels;
        const int out_h = (int)(first / to[2] % to[1]), out_w = (int)(first % to[2]);
        const int64_t left = window_source(&window, 1, out_w, 0) * channels;
        float *patch = patches + (first - pixels.begin) * plan.patch_stride;
        count = min64(to[2] - out_w, pixels.end - first);
        for (int tap = 0; tap < window.kernel[0]; tap++) {
            const int h = window_source(&window, 0, out_h, tap);
            const float *line = h >= 0 && h < height ? x + (sample * height + h) * line_size : NULL;
            for (int64_t i = 0; i < count; i++)
                copy_run(line, line_size, left + i * step, run, patch + i * plan.patch_stride + tap * run);
        }
        for (int64_t i = 0; i < count; i++)
            patch[i * plan.patch_stride + plan.depth] = 1;
    }
    return patches;
}

static void forward_chunk(const void *context, int64_t index, int thread) {
    const Job *job = context;
    const Plan *plan = job->plan;
    Range pixels = chunk_range(plan->pixels, index);
    gemm(&(Gemm){.rows = pixels.end - pixels.begin,
                 .columns = plan->filters,
                 .depth = plan->depth + (job->data->bias != NULL),
                 .a = gather_patches(job, pixels, thread),
                 .a_row = plan->patch_stride,
                 .a_depth = 1,
                 .b = job->data->workspace + plan->weights,
                 .b_depth = plan->filter_stride,
                 .c = job->data->y + pixels.begin * plan->filters,
                 .c_row = plan->filters});
    epilogue_finish(job->data->epilogue, NULL, plan->filters, pixels, (Range){0, plan->filters});
    if (plan->totals.tasks)
        totals_add_range(&plan->totals, job->data->totals, index, pixels);
}

static bool forward(const void *context, const ConvOperands *data) {
    const Plan *plan = context;
    float *weights = data->workspace + plan->weights;
    transpose(data->weight, plan->depth, plan->filters, plan->depth, weights, plan->filter_stride);
    if (data->bias)
        memcpy(weights + plan->depth * plan->filter_stride, data->bias,
               (size_t)plan->filters * sizeof(float));
    parallel_for(plan->threads, plan->pixels.tasks, forward_chunk, &(Job){plan, data});
    totals_finish(&plan->totals, data->totals);
    return true;
}

static void gradient_part(const void *context, int64_t part, int thread) {
    const Job *job = context;
    const Plan *plan = job->plan;
    Range chunks = even_share(plan->pixels.tasks, plan->threads, part);
    for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
        Range pixels = chunk_range(plan->pixels, chunk);
        const float *dy = job->data->y + pixels.begin * plan->filters;
        gemm(&(Gemm){
            .rows = plan->depth + 1,
            .columns = plan->filters,
            .depth = pixels.end - pixels.begin,
            .a = gather_patches(job, pixels, thread),
            .a_row = 1,
            .a_depth = plan->patch_stride,
            .b = dy,
            .b_depth = plan->filters,
            .c = job->data->workspace + plan->weights + part * (plan->depth + 1) * plan->filter_stride,
            .c_row = plan->filter_stride,
            .accumulate = chunk > chunks.begin,
            .upcoming =
                plan->filters == PANEL && chunk + 2 < chunks.end ? dy + PATCH_ROWS * plan->filters : NULL});
    }
}

static bool weight_gradient(const void *context, const ConvOperands *data) {
    const Plan *plan = context;
    parallel_for(plan->threads, plan->threads, gradient_part, &(Job){plan, data});
    int64_t size = (plan->depth + 1) * plan->filter_stride;
    float *sums = data->workspace + plan->weights;
    sum_parts(sums, sums, size, size, plan->threads, false, plan->threads);
    for (int64_t filter = 0; filter < plan->filters; filter++)
        for (int64_t i = 0; i < plan->depth + (data->bias != NULL); i++) {
            float *gradient = i < plan->depth ? &data->weight[filter * plan->depth + i] : &data->bias[filter];
            *gradient = sums[i * plan->filter_stride + filter] + (data->accumulate ? *gradient : 0);
        }
    return true;
}

bool patches_plan(CpuCall *call, Convolution conv, ConvDirection direction, ConvMethod *method) {
    int64_t filters = tensor_width(conv.y), depth = tensor_count(conv.weight) / filters,
            pixels = tensor_rows(conv.y);
    if (direction == CONV_DATA_GRADIENT || conv.groups > 1 || conv.window->dilation[1] > 1 ||
        tensor_width(conv.x) > MOST_CHANNELS || depth > MOST_DEPTH)
        return true;
    Plan plan = {conv,
                 depth,
                 filters,
                 round_up(depth + LANES, LANES),
                 round_up(filters, LANES),
                 .pixels = {pixels, PATCH_ROWS, divide_up(pixels, PATCH_ROWS)}};
    // Gathering and storing cost about as much as 32 more products would.
    double flops = 2.0 * (double)pixels * (double)(depth + 32) * (double)plan.filter_stride;
    plan.threads = (int)min64(threads_for_flops(call->threads, flops), plan.pixels.tasks);
    plan.patches = workspace_reserve(call, (int64_t)plan.threads * PATCH_ROWS * plan.patch_stride);
    plan.weights = workspace_reserve(call, (direction == CONV_FORWARD ? 1 : plan.threads) * (depth + 1) *
                                               plan.filter_stride);
    if (direction == CONV_FORWARD)
        plan.totals = totals_plan(call, plan.pixels.tasks);
    *method = (ConvMethod){direction == CONV_FORWARD ? forward : weight_gradient,
                           pool_copy(&call->pool, &plan, sizeof plan), "patches", .makes_totals = true};
    return method->plan != NULL;
}
