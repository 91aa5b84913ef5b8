// The kernels of the self-test. They build with nvcc too.
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    SUM_RIGHT,
    SUM_NO_BARRIER,
    SUM_DIVERGENT_BARRIER,
    SUM_DIVERGENT_SHUFFLE,
    SUM_EARLY_EXIT
} SumFlaw;

typedef enum {
    RING_RIGHT,
    RING_NO_BARRIER,
    RING_NOT_COOPERATIVE,
    RING_THREAD_RETURNS,
    RING_BLOCK_RETURNS
} RingFlaw;

cudaError_t launch_fill(cudaStream_t queue, float *values, int count, float value);

// The pointers travel inside a lambda.
cudaError_t launch_add(cudaStream_t queue, float *sums, const float *terms, int count);

// One block for each row.
cudaError_t launch_row_sums(cudaStream_t queue, float *sums, const float *rows, int count, int length,
                            SumFlaw flaw);

// Adds up each thread's position in the whole grid, counted from 1.
cudaError_t launch_census(cudaStream_t queue, dim3 grid, dim3 block, unsigned long long *total);

// After a long spin, each block offers its number. Of three zeroed words, the first counts blocks and ends
// at 0 again, the second is the largest offer, and the last block to finish copies that to the third.
cudaError_t launch_last_block(cudaStream_t queue, int blocks, unsigned *words);

// Each thread starts with its position, and in each round takes the value of the same thread in the next
// block. The values hold two floats for each thread, of which the first half receives the result.
cudaError_t launch_ring(cudaStream_t queue, int blocks, int threads, float *values, int rounds,
                        RingFlaw flaw);

// Four floats become four fp16 values and four bf16 values, in one load and one store.
cudaError_t launch_narrow(cudaStream_t queue, void *narrow, const float *wide);

#ifdef __cplusplus
}
#endif
