// Up to five sums over a whole tensor, in an order that its shape alone fixes. A Job gives:
//
//     void add(unsigned piece, Totals<float> &sums) const;  in every thread of a block, for each piece
//     void finish(Totals<double> totals) const;             in one thread, at the end
//
// A plain kernel takes a second launch to add up the blocks' parts. In a candidate, the last block does that.
#pragma once

#include "kernels/cuda/launch.cuh"

template <class T> struct Totals {
    T first, second, third, fourth, fifth;

    __device__ void add(const Totals &other) {
        first += other.first;
        second += other.second;
        third += other.third;
        fourth += other.fourth;
        fifth += other.fifth;
    }
};

constexpr unsigned MOST_TOTAL_BLOCKS = 1024;

inline bool prepare_totals(CudaCall *call) {
    call->workspace_bytes = MOST_TOTAL_BLOCKS * sizeof(Totals<double>);
    return true;
}

DEVICE Totals<double> widened(Totals<float> sums) {
    return {sums.first, sums.second, sums.third, sums.fourth, sums.fifth};
}

// The result is right in thread 0.
DEVICE Totals<double> block_total(Totals<double> own) {
    __shared__ Totals<double> warps[BLOCK / WARP];
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2)
        own.add({__shfl_xor_sync(WHOLE_WARP, own.first, distance),
                 __shfl_xor_sync(WHOLE_WARP, own.second, distance),
                 __shfl_xor_sync(WHOLE_WARP, own.third, distance),
                 __shfl_xor_sync(WHOLE_WARP, own.fourth, distance),
                 __shfl_xor_sync(WHOLE_WARP, own.fifth, distance)});
    if (threadIdx.x % WARP == 0)
        warps[threadIdx.x / WARP] = own;
    __syncthreads();
    for (unsigned warp = 1; threadIdx.x == 0 && warp < BLOCK / WARP; warp++)
        own.add(warps[warp]);
    return own;
}

template <class Job>
DEVICE void finish_totals(const Job &job, unsigned blocks, const Totals<double> *partials) {
    Totals<double> totals = {};
    for (const Totals<double> *part = partials + threadIdx.x; part < partials + blocks; part += BLOCK)
        totals.add({__ldcg(&part->first), __ldcg(&part->second), __ldcg(&part->third), __ldcg(&part->fourth),
                    __ldcg(&part->fifth)});
    totals = block_total(totals);
    if (threadIdx.x == 0)
        job.finish(totals);
}

// `ticket` is null where another launch finishes.
template <class Job> KERNEL sum_pieces(Job job, unsigned pieces, Totals<double> *partials, unsigned *ticket) {
    Totals<float> sums = {};
    for (unsigned piece = blockIdx.x; piece < pieces; piece += gridDim.x)
        job.add(piece, sums);
    Totals<double> totals = block_total(widened(sums));
    if (threadIdx.x == 0 && gridDim.x == 1)
        job.finish(totals);
    else if (threadIdx.x == 0)
        partials[blockIdx.x] = totals;
    if (ticket && gridDim.x > 1 && is_last_block(ticket, gridDim.x))
        finish_totals(job, gridDim.x, partials);
}

template <class Job> KERNEL finish_pieces(Job job, unsigned blocks, const Totals<double> *partials) {
    finish_totals(job, blocks, partials);
}

// A piece is the work of one block. A plain kernel gives few pieces to a single block, to save a launch.
template <class Job> bool reduce_totals(const CudaCall *call, Job job, int64_t pieces, void *workspace) {
    constexpr int64_t FEW_PIECES = 4;
    unsigned *ticket = is_candidate(call) ? call->tickets : nullptr;
    unsigned blocks = pieces <= FEW_PIECES && !ticket ? 1 : unsigned(min64(pieces, MOST_TOTAL_BLOCKS));
    auto *partials = static_cast<Totals<double> *>(workspace);
    return launch(call, sum_pieces<Job>, dim3(blocks), dim3(BLOCK), job, unsigned(pieces), partials,
                  ticket) &&
           (blocks == 1 || ticket ||
            launch(call, finish_pieces<Job>, dim3(1), dim3(BLOCK), job, blocks, partials));
}
