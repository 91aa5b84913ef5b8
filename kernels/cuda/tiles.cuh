// What the two attentions share. A block's threads form a square, and each holds the values of a tile that
// lie SIDE apart.
#pragma once

#include <float.h>

#include "kernels/cuda/rows.cuh"

constexpr int SIDE = 16;
static_assert(SIDE * SIDE == BLOCK, "one thread for each place in the square");

// Several tiles in registers need more of them than KERNEL leaves.
#define TILED_KERNEL __global__ void __launch_bounds__(BLOCK, 1)

// Of this thread's row or column with that number.
template <class Index> DEVICE Index row_in_tile(Index row) {
    return Index(threadIdx.x) / SIDE + row * SIDE;
}

template <class Index> DEVICE Index column_in_tile(Index column) {
    return Index(threadIdx.x) % SIDE + column * SIDE;
}

// A softmax that takes its scores a few at a time. `sum` is this thread's share, relative to `largest`.
struct RunningSoftmax {
    float largest = -FLT_MAX, sum = 0;

    // Turns scores into powers, and returns the factor that brings earlier powers to their scale.
    template <unsigned COUNT> DEVICE float take(float (&scores)[COUNT]) {
        float next = largest;
        for (float score : scores)
            next = fmaxf(next, score);
        for (int distance = SIDE / 2; distance > 0; distance /= 2)
            next = fmaxf(next, __shfl_xor_sync(WHOLE_WARP, next, distance));
        const float shrink = expf(largest - next);
        largest = next;
        sum *= shrink;
        for (float &score : scores) {
            score = expf(score - largest);
            sum += score;
        }
        return shrink;
    }

    // A padded query sees nothing, and any divisor leaves its zeros as they are.
    DEVICE float divisor() const {
        const float total = team_sum(sum, SIDE);
        return total == 0 ? 1 : total;
    }
};
