// Up to four sums over a whole tensor, in an order that its shape alone fixes. A Job gives:
//
//     void add(unsigned piece, Totals<float> &sums) const;  in every thread of a block, for each piece
//     void finish(Totals<double> totals) const;             in one thread, at the end
#pragma once

#include "kernels/cuda/launch.cuh"

template <class T> struct Totals {
    T first, second, third, fourth;

    __device__ void add(const Totals &other) {
        first += other.first;
        second += other.second;
        third += other.third;
        fourth += other.fourth;
    }
};

constexpr unsigned MOST_TOTAL_BLOCKS = 1024;

inline bool prepare_totals(CudaCall *call) {
    call->workspace_bytes = MOST_TOTAL_BLOCKS * sizeof(Totals<double>);
    return true;
}

// The result is right in thread 0.
DEVICE Totals<double> block_total(Totals<double> own) {
    __shared__ Totals<double> warps[BLOCK / WARP];
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2)
        own.add({__shfl_xor_sync(WHOLE_WARP, own.first, distance),
                 __shfl_xor_sync(WHOLE_WARP, own.second, distance),
                 __shfl_xor_sync(WHOLE_WARP, own.third, distance),
                 __shfl_xor_sync(WHOLE_WARP, own.fourth, distance)});
    if (threadIdx.x % WARP == 0)
        warps[threadIdx.x / WARP] = own;
    __syncthreads();
    for (unsigned warp = 1; threadIdx.x == 0 && warp < BLOCK / WARP; warp++)
        own.add(warps[warp]);
    return own;
}

template <class Job> KERNEL sum_pieces(Job job, unsigned pieces, Totals<double> *partials) {
    Totals<float> sums = {};
    for (unsigned piece = blockIdx.x; piece < pieces; piece += gridDim.x)
        job.add(piece, sums);
    Totals<double> totals = block_total({sums.first, sums.second, sums.third, sums.fourth});
    if (threadIdx.x == 0 && gridDim.x == 1)
        job.finish(totals);
    else if (threadIdx.x == 0)
        partials[blockIdx.x] = totals;
}

template <class Job> KERNEL finish_pieces(Job job, unsigned blocks, const Totals<double> *partials) {
    Totals<double> totals = {};
    for (unsigned block = threadIdx.x; block < blocks; block += BLOCK)
        totals.add(partials[block]);
    totals = block_total(totals);
    if (threadIdx.x == 0)
        job.finish(totals);
}

// A piece is the work of one block. Few pieces go to a single block, which saves the second launch.
template <class Job> bool reduce_totals(const CudaCall *call, Job job, int64_t pieces, void *workspace) {
    constexpr int64_t FEW_PIECES = 4;
    unsigned blocks = pieces <= FEW_PIECES ? 1 : unsigned(min64(pieces, MOST_TOTAL_BLOCKS));
    auto *partials = static_cast<Totals<double> *>(workspace);
    return launch(call, sum_pieces<Job>, dim3(blocks), dim3(BLOCK), job, unsigned(pieces), partials) &&
           (blocks == 1 || launch(call, finish_pieces<Job>, dim3(1), dim3(BLOCK), job, blocks, partials));
}
