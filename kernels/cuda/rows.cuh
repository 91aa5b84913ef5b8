// Rows shared out to teams of neighbouring threads, for softmax and cross-entropy.
//
// A shuffle needs the whole warp, so a thread that has no row still comes along, with nothing to read.
#pragma once

#include "kernels/cuda/launch.cuh"

struct Rows {
    unsigned count, width;
    unsigned team; // threads for one row: a power of two, up to a warp

    __host__ __device__ unsigned per_block() const {
        return BLOCK / team;
    }
};

inline Rows rows_of(const Tensor *tensor) {
    constexpr unsigned VALUES_FOR_A_THREAD = 4;
    Rows rows = {unsigned(tensor_rows(tensor)), unsigned(tensor_width(tensor)), 1};
    while (rows.team < WARP && rows.team * VALUES_FOR_A_THREAD < rows.width)
        rows.team *= 2;
    return rows;
}

// This thread's values are start + first, + team, ... below start + end.
struct RowShare {
    unsigned row, start, first, end, team;
};

DEVICE RowShare share_of(Rows rows, unsigned block) {
    unsigned row = block * rows.per_block() + threadIdx.x / rows.team;
    return {row, row * rows.width, threadIdx.x % rows.team, row < rows.count ? rows.width : 0, rows.team};
}

DEVICE float team_sum(float value, unsigned team) {
    for (unsigned distance = team / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

struct Largest {
    float value;
    int place; // the first, among equals
};

template <class L> DEVICE Largest row_largest(const void *x, const RowShare &share) {
    Largest largest = {-INFINITY, 0};
    for (unsigned k = share.first; k < share.end; k += share.team)
        if (load_one<L>(x, share.start + k) > largest.value)
            largest = {load_one<L>(x, share.start + k), int(k)};
    for (unsigned distance = share.team / 2; distance > 0; distance /= 2) {
        Largest other = {__shfl_xor_sync(WHOLE_WARP, largest.value, distance),
                         __shfl_xor_sync(WHOLE_WARP, largest.place, distance)};
        if (other.value > largest.value || (other.value == largest.value && other.place < largest.place))
            largest = other;
    }
    return largest;
}

template <class L> DEVICE float row_exp_sum(const void *x, const RowShare &share, float largest) {
    float sum = 0;
    for (unsigned k = share.first; k < share.end; k += share.team)
        sum += expf(load_one<L>(x, share.start + k) - largest);
    return team_sum(sum, share.team);
}
