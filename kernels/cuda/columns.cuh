// Two sums down each column of a [rows, width] tensor. The shape alone fixes the order of the additions,
// and there are no float atomics, so results repeat exactly. A Job gives:
//
//     void add(unsigned at, unsigned column, Floats<L> &sums, Floats<L> &products) const;
//     void finish(unsigned column, double sum, double product) const;    // once for each column
//
// A plain kernel takes a second launch to add up the blocks' parts. In a candidate, the last block does that.
#pragma once

#include "kernels/cuda/launch.cuh"

// A block is `across` threads wide, each with one Layout's worth of columns, and the rest of it runs down
// the rows. The rows are cut into `parts`, one for each block down the grid.
struct ColumnGrid {
    unsigned rows, width, across, column_blocks, parts;
    unsigned block_width;
    bool in_one_launch;

    int64_t workspace_bytes() const {
        return parts > 1 ? int64_t(parts) * 2 * column_blocks * block_width * int64_t(sizeof(float)) : 0;
    }
};

// A candidate's variants. Narrow blocks leave the last one less to add up, and wide ones read longer runs.
enum { NARROW_BLOCKS, WIDE_BLOCKS, COLUMN_VARIANTS };

inline bool sums_in_one_launch(const Tensor *tensor) {
    return has_wide_rows(tensor) && tensor_width(tensor) <= MOST_TICKETS * 16;
}

inline ColumnGrid column_grid(const CudaCall *call, const Tensor *tensor) {
    ColumnGrid grid = {unsigned(tensor_rows(tensor)), unsigned(tensor_width(tensor)), 1};
    grid.in_one_launch = is_candidate(call) && sums_in_one_launch(tensor);
    const bool narrow = grid.in_one_launch && call->variant == NARROW_BLOCKS;
    // A thread waits for each row in turn, so only many threads keep the memory busy.
    const int64_t enough_blocks = narrow ? 512 : 1024, rows_for_a_thread = grid.in_one_launch ? 2 : 4;
    const unsigned lanes = lanes_for(tensor->dtype, grid.width), threads_in_row = grid.width / lanes;
    while (grid.across < threads_in_row && grid.across < WARP)
        grid.across *= 2;
    if (grid.in_one_launch)
        grid.across = narrow ? 4 : 8;
    grid.block_width = grid.across * lanes;
    grid.column_blocks = unsigned(divide_up(threads_in_row, grid.across));
    grid.parts = unsigned(clamp64(grid.rows / (BLOCK / grid.across * rows_for_a_thread), 1,
                                  max64(1, enough_blocks / grid.column_blocks)));
    return grid;
}

// The `prepare` of a kernel that sums down its first input, and the `match` of its candidate.
inline bool prepare_columns(CudaCall *call) {
    workspace_reserve(call, column_grid(call, call->op->in[0]).workspace_bytes());
    return true;
}

inline int match_one_launch(const Device *, OpSpan rest) {
    return sums_in_one_launch(rest.ops->in[0]);
}

// The block's own rows. Thread i has the sums of the block's column i, where it has one.
template <class L, class Job> DEVICE float2 sum_in_block(const ColumnGrid &grid, const Job &job) {
    __shared__ float tile[2][BLOCK * L::lanes];
    const unsigned column = blockIdx.x * grid.block_width + threadIdx.x * L::lanes;
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    Floats<L> sums = {}, products = {};
    for (unsigned row = blockIdx.y * blockDim.y + threadIdx.y; column < grid.width && row < grid.rows;
         row += gridDim.y * blockDim.y)
        job.add(row * grid.width + column, column, sums, products);
    for (unsigned i = 0; i < L::lanes; i++) {
        tile[0][thread * L::lanes + i] = sums.lane[i];
        tile[1][thread * L::lanes + i] = products.lane[i];
    }
    __syncthreads();
    float2 own = {};
    for (unsigned line = 0; thread < grid.block_width && line < blockDim.y; line++) {
        own.x += tile[0][line * grid.block_width + thread];
        own.y += tile[1][line * grid.block_width + thread];
    }
    return own;
}

// partials[parts, 2, width]
template <class L, class Job> KERNEL sum_columns(ColumnGrid grid, Job job, float *partials) {
    const float2 own = sum_in_block<L>(grid, job);
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x,
                   column = blockIdx.x * grid.block_width + thread;
    if (thread >= grid.block_width || column >= grid.width)
        return;
    if (gridDim.y == 1)
        return job.finish(column, own.x, own.y);
    partials[2 * blockIdx.y * grid.width + column] = own.x;
    partials[(2 * blockIdx.y + 1) * grid.width + column] = own.y;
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

// parts[gridDim.y, block_width], for one block's columns. A thread loads two columns at once.
DEVICE float2 sum_parts(const float2 *parts, unsigned block_width, unsigned thread) {
    __shared__ float4 tile[BLOCK];
    const unsigned across = block_width / 2, down = BLOCK / across;
    float4 pair = {};
    for (unsigned part = thread / across; part < gridDim.y; part += down) {
        const float4 next = __ldcg(reinterpret_cast<const float4 *>(parts) + part * across + thread % across);
        pair = {pair.x + next.x, pair.y + next.y, pair.z + next.z, pair.w + next.w};
    }
    tile[thread] = pair;
    __syncthreads();
    float2 total = {};
    for (unsigned line = 0; thread < block_width && line < down; line++) {
        pair = tile[line * across + thread / 2];
        total = {total.x + (thread % 2 ? pair.z : pair.x), total.y + (thread % 2 ? pair.w : pair.y)};
    }
    return total;
}

// partials[column_blocks, parts, block_width]. Jobs that do a second op's work need more registers.
template <class L, class Job>
__global__ void __launch_bounds__(BLOCK, 3)
    sum_columns_at_once(ColumnGrid grid, Job job, float2 *partials, unsigned *tickets) {
    float2 own = sum_in_block<L>(grid, job);
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x,
                   column = blockIdx.x * grid.block_width + thread;
    if (gridDim.y > 1) {
        float2 *parts = partials + blockIdx.x * gridDim.y * grid.block_width;
        if (thread < grid.block_width)
            parts[blockIdx.y * grid.block_width + thread] = own;
        if (!is_last_block(&tickets[blockIdx.x], gridDim.y))
            return;
        own = sum_parts(parts, grid.block_width, thread);
    }
    if (thread < grid.block_width && column < grid.width)
        job.finish(column, own.x, own.y);
}

template <class L, class Job>
bool reduce_columns_at_once(const CudaCall *call, ColumnGrid grid, Job job, void *workspace) {
    return launch(call, sum_columns_at_once<L, Job>, dim3(grid.column_blocks, grid.parts),
                  dim3(grid.across, BLOCK / grid.across), grid, job, static_cast<float2 *>(workspace),
                  call->tickets);
}

template <class L, class Job>
bool reduce_columns(const CudaCall *call, ColumnGrid grid, Job job, void *workspace) {
    if constexpr (L::lanes > 1)
        if (grid.in_one_launch)
            return reduce_columns_at_once<L>(call, grid, job, workspace);
    return launch(call, sum_columns<L, Job>, dim3(grid.column_blocks, grid.parts),
                  dim3(grid.across, BLOCK / grid.across), grid, job, floats(workspace)) &&
           (grid.parts == 1 ||
            launch(call, finish_columns<Job>, dim3(unsigned(divide_up(grid.width, FINISH_ACROSS))),
                   dim3(FINISH_ACROSS, FINISH_DOWN), grid, job, floats(workspace)));
}

// A parameter's gradient: F32, or the type of L.
struct Gradient {
    void *values; // may be null
    bool is_half, accumulate;

    template <class L> DEVICE void store(unsigned column, double sum) const {
        if (values && is_half)
            store_one<L>(values, column, float(sum) + (accumulate ? load_one<L>(values, column) : 0));
        else if (values)
            static_cast<float *>(values)[column] =
                float(sum) + (accumulate ? static_cast<float *>(values)[column] : 0);
    }
};

inline Gradient gradient_of(const Op *op, const Operands *data, int slot) {
    return {data->out[slot], op->out[slot] && dtype_is_half(op->out[slot]->dtype), op->accumulate};
}
