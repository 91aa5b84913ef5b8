// Either direction blends a few lines of its input into one, in cache, and then blends along that line.
#include "core/ops/upsample.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/epilogue.h"

typedef struct {
    Resampling down;
    Range *columns;    // the sources of each pixel in a line of the result
    float *weights;    // theirs, one after the other
    int64_t line_size; // of the input; the workspace has such a line for each thread
    int threads;
} Plan;

static bool prepare(CpuCall *call) {
    const Op *op = call->op;
    bool backward = op->type == &upsample_backward_op;
    const int *from = op->in[0]->shape.dims, width = op->out[0]->shape.dims[2];
    Resampling across = resampling_of(op, backward, 1);
    Plan plan = {resampling_of(op, backward, 0), POOL_NEW(&call->pool, Range, width),
                 POOL_NEW(&call->pool, float, 2 * max64(width, from[2])), (int64_t)from[2] * from[3],
                 threads_for_values(call->threads, max64(tensor_count(op->in[0]), tensor_count(op->out[0])))};
    if (!plan.columns || !plan.weights)
        return false;
    float *weight = plan.weights;
    for (int w = 0; w < width; w++) {
        plan.columns[w] = resampling_sources(across, w);
        for (int source = (int)plan.columns[w].begin; source < plan.columns[w].end; source++)
            *weight++ = resampling_weight(across, w, source);
    }
    workspace_reserve(call, plan.threads * round_up(plan.line_size, LANES));
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

static const float *blend_lines(const Plan *plan, const float *image, int h, float *blend) {
    const int64_t size = plan->line_size;
    Range rows = resampling_sources(plan->down, h);
    if (rows.end - rows.begin == 1 && resampling_weight(plan->down, h, (int)rows.begin) == 1)
        return image + rows.begin * size;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        float weight = resampling_weight(plan->down, h, (int)row);
        for (int64_t i = 0; i < size; i += LANES) {
            Vec value = weight * load_some(image + row * size + i, first_lanes(size - i));
            prefetch_stream(image + row * size + i);
            store(blend + i, row > rows.begin ? value + load(blend + i) : value);
        }
    }
    return blend;
}

static void resample_line(const void *context, int64_t line, int thread) {
    const Work *work = context;
    const Op *op = work->call->op;
    const Plan *plan = work->call->plan;
    const Epilogue epilogue = epilogue_of(op, work->data);
    const int64_t height = op->out[0]->shape.dims[1], width = op->out[0]->shape.dims[2],
                  channels = tensor_width(op->out[0]);
    const float *image =
        (const float *)work->data->in[0] + line / height * op->in[0]->shape.dims[1] * plan->line_size;
    const float *blend =
        blend_lines(plan, image, (int)(line % height),
                    (float *)work->data->workspace + thread * round_up(plan->line_size, LANES));
    const float *weights = plan->weights;
    for (int64_t w = 0; w < width; w++) {
        const float *sources = blend + plan->columns[w].begin * channels;
        const int64_t count = plan->columns[w].end - plan->columns[w].begin;
        for (int64_t c = 0, at = (line * width + w) * channels; c < channels; c += LANES, at += LANES) {
            Lanes lanes = first_lanes(channels - c);
            Vec sum = weights[0] * load_some(sources + c, lanes);
            for (int64_t i = 1; i < count; i++)
                sum += weights[i] * load_some(sources + i * channels + c, lanes);
            prefetch_stream(epilogue.out + at);
            epilogue_store(epilogue, at, sum, lanes);
        }
        weights += count;
    }
}

static bool run(const CpuCall *call, const Operands *data) {
    const int *dims = call->op->out[0]->shape.dims;
    parallel_for(((const Plan *)call->plan)->threads, (int64_t)dims[0] * dims[1], resample_line,
                 &(Work){call, data});
    return true;
}

const CpuKernel upsample_kernel = {&upsample_op, run, prepare};
const CpuKernel upsample_backward_kernel = {&upsample_backward_op, run, prepare};
