// Both directions scale in[0]; going backward, the same pass sums dy * x for the gradient of the weights.
#include "core/ops/weighted_part.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/epilogue.h"

typedef struct {
    const float *values, *x; // `x` is NULL unless the weights get a gradient
    float share;
    Epilogue epilogue;
    Chunks chunks;
    float *products; // [tasks]
} Scaling;

static void scale_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Scaling job = *(const Scaling *)context;
    const Range range = chunk_range(job.chunks, index);
    Vec product = splat(0);
    for (int64_t at = range.begin; at < range.end; at += LANES) {
        const Lanes lanes = first_lanes(range.end - at);
        const Vec value = load_some(job.values + at, lanes);
        if (job.x)
            product += value * load_some(job.x + at, lanes);
        if (job.epilogue.out)
            epilogue_store(job.epilogue, at, value * job.share, lanes);
    }
    job.products[index] = sum_lanes(product);
}

static bool prepare(CpuCall *call) {
    const int64_t count = tensor_count(call->op->in[0]);
    call->threads = threads_for_values(call->threads, count);
    call->workspace_bytes = chunks_of(count, 1).tasks * (int64_t)sizeof(float);
    return true;
}

static bool run(const CpuCall *call, const Operands *data) {
    const Op *op = call->op;
    const float *weights = data->in[WEIGHTED_WEIGHTS];
    float *gradient = data->out[WEIGHTED_WEIGHTS];
    const int parts = tensor_width(op->in[WEIGHTED_WEIGHTS]),
              part = ((const WeightedPartAttributes *)op->attributes)->part;
    const Scaling job = {.values = data->in[0],
                         .x = gradient ? data->in[WEIGHTED_BACKWARD_X] : NULL,
                         .share = weighted_share(weights, parts, part),
                         .epilogue = epilogue_of(op, data),
                         .chunks = chunks_of(tensor_count(op->in[0]), 1),
                         .products = data->workspace};
    parallel_for(call->threads, job.chunks.tasks, scale_chunk, &job);
    double product = 0;
    for (int64_t task = 0; task < job.chunks.tasks; task++)
        product += job.products[task];
    if (gradient)
        weighted_store_gradient(weights, parts, part, (float)product, gradient, op->accumulate);
    return true;
}

const CpuKernel weighted_part_kernel = {&weighted_part_op, run, prepare};
const CpuKernel weighted_part_backward_kernel = {&weighted_part_backward_op, run, prepare};
