#include "tests/cudasim/self-test/kernels.h"

#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace {

constexpr int THREADS = 128, WARPS = THREADS / 32;

template <typename... Parameters, typename... Arguments>
cudaError_t launch(cudaStream_t queue, dim3 grid, dim3 block, void (*kernel)(Parameters...),
                   Arguments... arguments) {
    cudaLaunchConfig_t config = {grid, block, 0, queue};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

template <typename Body> __global__ void __launch_bounds__(THREADS) for_each(int count, Body body) {
    int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
    if (i < count)
        body(i);
}

template <typename Body> cudaError_t launch_for_each(cudaStream_t queue, int count, Body body) {
    return launch(queue, max(1, (count + THREADS - 1) / THREADS), THREADS, for_each<Body>, count, body);
}

template <typename T> __device__ __forceinline__ T warp_sum(T value) {
    for (int distance = 16; distance; distance /= 2)
        value += __shfl_xor_sync(0xffffffff, value, distance);
    return value;
}

__global__ void row_sums(float *__restrict__ sums, const float *rows, int length, SumFlaw flaw) {
    __shared__ double partial[WARPS];
    int thread = static_cast<int>(threadIdx.x);
    float sum = 0;
    for (int i = thread; i < length; i += THREADS)
        sum += rows[blockIdx.x * length + i];
    if (flaw != SUM_DIVERGENT_SHUFFLE || thread != 5)
        sum = warp_sum(sum);
    if (thread % 32 == 0)
        partial[thread / 32] = sum;
    if (flaw == SUM_EARLY_EXIT && thread >= 32)
        return;
    if (flaw == SUM_DIVERGENT_BARRIER && thread % 2)
        __syncthreads();
    if (flaw != SUM_NO_BARRIER)
        __syncthreads();
    if (thread >= 32)
        return;
    double total = warp_sum(thread < WARPS ? partial[thread] : 0.0);
    if (warp_sum(1) == 32 && thread == 0)
        sums[blockIdx.x] = static_cast<float>(total);
}

__global__ void census(unsigned long long *total) {
    unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    atomicAdd(total, 1 + thread + block * blockDim.x * blockDim.y * blockDim.z);
}

__global__ void last_block(unsigned *words) {
    long long start = clock64();
    while (clock64() - start < 10'000'000'000)
        continue;
    atomicMax(&words[1], blockIdx.x);
    __threadfence();
    if (atomicInc(&words[0], gridDim.x - 1) == gridDim.x - 1)
        words[2] = __ldcg(&words[1]);
}

__global__ void ring(float *values, int rounds, RingFlaw flaw) {
    __shared__ float mirror[1024];
    unsigned count = gridDim.x * blockDim.x, own = blockIdx.x * blockDim.x + threadIdx.x;
    if ((flaw == RING_THREAD_RETURNS && own == 3) || (flaw == RING_BLOCK_RETURNS && blockIdx.x == 1))
        return;
    float value = static_cast<float>(own);
    for (int round = 0; round < rounds; round++) {
        float *half = values + (rounds - round) % 2 * count;
        // Through shared memory, so that the two kinds of barrier are mixed.
        mirror[threadIdx.x] = value;
        __syncthreads();
        unsigned opposite = blockDim.x - 1 - threadIdx.x;
        half[blockIdx.x * blockDim.x + opposite] = mirror[opposite];
        if (flaw != RING_NO_BARRIER)
            cooperative_groups::this_grid().sync();
        value = __ldcg(&half[(own + blockDim.x) % count]);
    }
    values[own] = value;
}

struct alignas(16) Narrow {
    __half fp16[4];
    __nv_bfloat16 bf16[4];
};

__global__ void to_narrow(Narrow *narrow, const float4 *wide) {
    float4 loaded = *wide;
    float values[4] = {loaded.x, loaded.y, loaded.z, rsqrtf(loaded.w)};
    Narrow result;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        result.fp16[i] = __float2half(values[i]);
        result.bf16[i] = __float2bfloat16(values[i]);
    }
    *narrow = result;
}

} // namespace

cudaError_t launch_fill(cudaStream_t queue, float *values, int count, float value) {
    return launch_for_each(queue, count, [=] __device__(int i) { values[i] = value; });
}

cudaError_t launch_add(cudaStream_t queue, float *sums, const float *terms, int count) {
    return launch_for_each(queue, count, [=] __device__(int i) { sums[i] += terms[i]; });
}

cudaError_t launch_row_sums(cudaStream_t queue, float *sums, const float *rows, int count, int length,
                            SumFlaw flaw) {
    return launch(queue, count, THREADS, row_sums, sums, rows, length, flaw);
}

cudaError_t launch_census(cudaStream_t queue, dim3 grid, dim3 block, unsigned long long *total) {
    return launch(queue, grid, block, census, total);
}

cudaError_t launch_last_block(cudaStream_t queue, int blocks, unsigned *words) {
    return launch(queue, blocks, 1, last_block, words);
}

cudaError_t launch_ring(cudaStream_t queue, int blocks, int threads, float *values, int rounds,
                        RingFlaw flaw) {
    cudaLaunchAttribute attribute = {};
    attribute.id = cudaLaunchAttributeCooperative;
    attribute.val.cooperative = flaw != RING_NOT_COOPERATIVE;
    cudaLaunchConfig_t config = {dim3(blocks), dim3(threads), 0, queue, &attribute, 1};
    return cudaLaunchKernelEx(&config, ring, values, rounds, flaw);
}

cudaError_t launch_narrow(cudaStream_t queue, void *narrow, const float *wide) {
    return launch(queue, 1, 1, to_narrow, static_cast<Narrow *>(narrow),
                  reinterpret_cast<const float4 *>(wide));
}
