// What simulated kernels and their launches need from libcudasim.so.
#pragma once

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    uint3 thread, block, block_size, grid_size;
} CudasimPlace;

// Of the thread that is running.
extern CudasimPlace cudasim_place;

typedef void CudasimKernel(void);

// Restores the types of a kernel and of its arguments, and calls it.
typedef void CudasimInvoke(CudasimKernel *kernel, const void *arguments);

cudaError_t cudasim_launch(const cudaLaunchConfig_t *config, CudasimInvoke *invoke, CudasimKernel *kernel,
                           const void *arguments, size_t bytes);

// The place in the source identifies a barrier. Its address would not: compilers duplicate code.
void cudasim_barrier(const char *file, int line);
void cudasim_grid_barrier(const char *file, int line);

// Waits for the lanes of the mask, and returns what the source lane offered.
uint64_t cudasim_exchange(uint32_t mask, uint64_t offered, int source_lane);

#ifdef __cplusplus
}
#endif
