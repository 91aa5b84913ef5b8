// Rows shared out to teams of neighbouring threads, for softmax, cross-entropy and layer norm.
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

// For threads that take `lanes` values at once, the width counts those groups.
inline Rows rows_of(const Tensor *tensor, unsigned lanes = 1) {
    const unsigned for_a_thread = lanes > 1 ? 1 : 4;
    Rows rows = {unsigned(tensor_rows(tensor)), unsigned(tensor_width(tensor)) / lanes, 1};
    while (rows.team < WARP && rows.team * for_a_thread < rows.width)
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

    DEVICE void meet(Largest other) {
        if (other.value > value || (other.value == value && other.place < place))
            *this = other;
    }

    DEVICE void meet_team(unsigned team) {
        for (unsigned distance = team / 2; distance > 0; distance /= 2)
            meet(
                {__shfl_xor_sync(WHOLE_WARP, value, distance), __shfl_xor_sync(WHOLE_WARP, place, distance)});
    }
};

template <class L> DEVICE Largest row_largest(const void *x, const RowShare &share) {
    Largest largest = {-INFINITY, 0};
    for (unsigned k = share.first; k < share.end; k += share.team)
        if (load_one<L>(x, share.start + k) > largest.value)
            largest = {load_one<L>(x, share.start + k), int(k)};
    largest.meet_team(share.team);
    return largest;
}

template <class L> DEVICE float row_exp_sum(const void *x, const RowShare &share, float largest) {
    float sum = 0;
    for (unsigned k = share.first; k < share.end; k += share.team)
        sum += expf(load_one<L>(x, share.start + k) - largest);
    return team_sum(sum, share.team);
}
