// Runs the threads of a kernel: one block at a time, and each warp as far as it can go before the next
// starts, so that a missing barrier gives wrong numbers. Blocks, warps and lanes come in a seeded order.
// In a cooperative launch, a block that reaches the grid's barrier is parked while the others catch up.
#pragma once

#include "tests/cudasim/include/cudasim_kernel.h"

#include <stdbool.h>

enum { MAX_BLOCK_THREADS = 1024 };

typedef struct {
    uint3 grid_size, block_size;
    CudasimInvoke *invoke;
    CudasimKernel *kernel;
    const void *arguments;
    bool cooperative;
} Grid;

void grid_run(const Grid *launched);
