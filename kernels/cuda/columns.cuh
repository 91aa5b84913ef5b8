// Two sums down each column of a [rows, width] tensor. The shape alone fixes the order of the additions,
// and there are no atomics, so results repeat exactly. A Job gives:
//
//     void add(unsigned at, unsigned column, Floats<L> &sums, Floats<L> &products) const;
//     void finish(unsigned column, double sum, double product) const;    // once for each column
#pragma once

#include "kernels/cuda/launch.cuh"

// A block is `across` threads wide, each with one Layout's worth of columns, and the rest of it runs down
// the rows. The rows are cut into `parts`, one for each block down the grid.
struct ColumnGrid {
    unsigned rows, width, across, column_blocks, parts;

    int64_t workspace_bytes() const {
        return parts > 1 ? int64_t(parts) * 2 * width * int64_t(sizeof(float)) : 0;
    }
};

inline ColumnGrid column_grid(const Tensor *tensor) {
    // A thread waits for each row in turn, so only many threads keep the memory busy.
    constexpr int64_t ENOUGH_BLOCKS = 1024, ROWS_FOR_A_THREAD = 4;
    ColumnGrid grid = {unsigned(tensor_rows(tensor)), unsigned(tensor_width(tensor)), 1, 0, 0};
    unsigned threads_in_row = grid.width / lanes_for(tensor->dtype, grid.width);
    while (grid.across < threads_in_row && grid.across < WARP)
        grid.across *= 2;
    grid.column_blocks = unsigned(divide_up(threads_in_row, grid.across));
    grid.parts = unsigned(clamp64(grid.rows / (BLOCK / grid.across * ROWS_FOR_A_THREAD), 1,
                                  max64(1, ENOUGH_BLOCKS / grid.column_blocks)));
    return grid;
}

// partials[parts, 2, width]
template <class L, class Job> KERNEL sum_columns(ColumnGrid grid, Job job, float *partials) {
    __shared__ float tile[2][BLOCK * L::lanes];
    unsigned block_width = blockDim.x * L::lanes, first_column = blockIdx.x * block_width;
    unsigned column = first_column + threadIdx.x * L::lanes, thread = threadIdx.y * blockDim.x + threadIdx.x;
    Floats<L> sums = {}, products = {};
    for (unsigned row = blockIdx.y * blockDim.y + threadIdx.y; column < grid.width && row < grid.rows;
         row += gridDim.y * blockDim.y)
        job.add(row * grid.width + column, column, sums, products);
    for (unsigned i = 0; i < L::lanes; i++) {
        tile[0][thread * L::lanes + i] = sums.lane[i];
        tile[1][thread * L::lanes + i] = products.lane[i];
    }
    __syncthreads();
    column = first_column + thread;
    if (thread >= block_width || column >= grid.width)
        return;
    float sum = 0, product = 0;
    for (unsigned line = 0; line < blockDim.y; line++) {
        sum += tile[0][line * block_width + thread];
        product += tile[1][line * block_width + thread];
    }
    if (gridDim.y == 1)
        return job.finish(column, sum, product);
    partials[2 * blockIdx.y * grid.width + column] = sum;
    partials[(2 * blockIdx.y + 1) * grid.width + column] = product;
}

constexpr unsigned FINISH_ACROSS = 8, FINISH_DOWN = BLOCK / FINISH_ACROSS;

template <class Job> KERNEL finish_columns(ColumnGrid grid, Job job, const float *partials) {
    __shared__ double tile[2][FINISH_DOWN][FINISH_ACROSS];
    unsigned column = blockIdx.x * FINISH_ACROSS + threadIdx.x;
    double sum = 0, product = 0;
    for (unsigned part = threadIdx.y; column < grid.width && part < grid.parts; part += FINISH_DOWN) {
        sum += partials[2 * part * grid.width + column];
        product += partials[(2 * part + 1) * grid.width + column];
    }
    tile[0][threadIdx.y][threadIdx.x] = sum;
    tile[1][threadIdx.y][threadIdx.x] = product;
    __syncthreads();
    if (threadIdx.y > 0 || column >= grid.width)
        return;
    for (unsigned line = 1; line < FINISH_DOWN; line++) {
        sum += tile[0][line][threadIdx.x];
        product += tile[1][line][threadIdx.x];
    }
    job.finish(column, sum, product);
}

template <class L, class Job>
bool reduce_columns(const CudaCall *call, ColumnGrid grid, Job job, void *workspace) {
    return launch(call, sum_columns<L, Job>, dim3(grid.column_blocks, grid.parts),
                  dim3(grid.across, BLOCK / grid.across), grid, job, floats(workspace)) &&
           (grid.parts == 1 ||
            launch(call, finish_columns<Job>, dim3(unsigned(divide_up(grid.width, FINISH_ACROSS))),
                   dim3(FINISH_ACROSS, FINISH_DOWN), grid, job, floats(workspace)));
}

// `gradients` may be null.
DEVICE void store_gradient(float *gradients, unsigned column, double value, bool accumulate) {
    if (gradients)
        gradients[column] = float(value) + (accumulate ? gradients[column] : 0);
}
