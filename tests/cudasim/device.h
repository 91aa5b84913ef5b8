// The current device and the runtime's error state.
#pragma once

#include "tests/cudasim/base.h"

#include <cuda_runtime_api.h>

// cudaErrorNoDevice, the sticky error, or success. Nearly every call asks this first.
cudaError_t device_status(void);
void device_raise_sticky(cudaError_t error);
int device_current(void);

// Keeps an error for cudaGetLastError, and returns it.
cudaError_t remember(cudaError_t error);

#define TRY(expression)                     \
    do {                                    \
        cudaError_t failure = (expression); \
        if (failure != cudaSuccess)         \
            return remember(failure);       \
    } while (0)

#define REQUIRE(condition, error) TRY((condition) ? cudaSuccess : (error))

// How many blocks of this size a cooperative launch may have.
uint64_t device_resident_blocks(unsigned block_threads);

// The device as cuDNN's DEVICEPROP descriptor reads it.
void device_describe(char *json, size_t capacity);
