// One launch adds the new steps to the cache. In the next, a warp takes one query of one head: its threads
// share out the keys for the scores, and then the features for the sum.
#include "kernels/cuda/rows.cuh"

struct Cache {
    unsigned time, heads, longest, size;
    const StepValues *step;
    float *values;

    DEVICE float *keys_of(unsigned head) const {
        return values + 2 * head * longest * size;
    }
};

template <class L> KERNEL remember(Cache cache, const void *qkv) {
    const unsigned width = cache.heads * cache.size, step = thread_number() / width,
                   at = thread_number() % width;
    if (step >= cache.time)
        return;
    float *key =
        cache.keys_of(at / cache.size) + (cache.step->position + step) * cache.size + at % cache.size;
    key[0] = load_one<L>(qkv, (3 * step + 1) * width + at);
    key[cache.longest * cache.size] = load_one<L>(qkv, (3 * step + 2) * width + at);
}

// A block has one warp, whose scores lie in the workspace.
template <class L> KERNEL attend(Cache cache, const void *qkv, float *workspace, void *y) {
    const unsigned step = blockIdx.x / cache.heads, head = blockIdx.x % cache.heads, size = cache.size;
    const unsigned query = (3 * step * cache.heads + head) * size, count = cache.step->position + step + 1;
    const float *keys = cache.keys_of(head), *values = keys + cache.longest * size;
    float *scores = workspace + blockIdx.x * cache.longest, sum = 0;
    Largest largest = {-INFINITY, 0};
    for (unsigned key = threadIdx.x; key < count; key += WARP) {
        float score = 0;
        for (unsigned i = 0; i < size; i++)
            score += load_one<L>(qkv, query + i) * keys[key * size + i];
        scores[key] = score / sqrtf(float(size));
        largest.meet({scores[key], 0});
    }
    largest.meet_team(WARP);
    for (unsigned key = threadIdx.x; key < count; key += WARP)
        sum += scores[key] = expf(scores[key] - largest.value);
    sum = team_sum(sum, WARP);
    __syncthreads();
    for (unsigned i = threadIdx.x; i < size; i += WARP) {
        float mixed = 0;
        for (unsigned key = 0; key < count; key++)
            mixed += scores[key] * values[key * size + i];
        store_one<L>(y, blockIdx.x * size + i, mixed / sum);
    }
}

static bool prepare(CudaCall *call) {
    const int *dims = call->op->in[CACHED_STEPS]->shape.dims;
    workspace_reserve(call,
                      int64_t(sizeof(float)) * call->op->in[CACHED_QKV]->shape.dims[1] * dims[0] * dims[2]);
    return true;
}

static bool run(const CudaCall *call, const Operands *data) {
    const Tensor *qkv = call->op->in[CACHED_QKV];
    const int *dims = call->op->in[CACHED_STEPS]->shape.dims;
    const Cache cache = {
        unsigned(qkv->shape.dims[1]),  unsigned(dims[0]), unsigned(dims[2]), unsigned(dims[3]), data->step,
        floats(data->in[CACHED_STEPS])};
    return with_type(qkv->dtype, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, remember<L>, tensor_count(qkv) / 3, cache, data->in[CACHED_QKV]) &&
               launch(call, attend<L>, dim3(cache.time * cache.heads), dim3(WARP), cache,
                      data->in[CACHED_QKV], floats(data->workspace), data->out[0]);
    });
}

const CudaKernel cached_attention_kernel = {"cached_attention", run, prepare};
