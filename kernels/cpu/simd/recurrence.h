// What the forward and backward kernels of LSTMs and GRUs share: how the samples are dealt to threads, and
// the walk through time.
//
// Samples never meet, so each thread takes a group of them through every step with no barrier. Only when
// there are too few to go round do threads share out each step's units as well, and wait for each other.
#pragma once

#include "core/ops/recurrent.h"
#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/bf16.h"
#include "kernels/cpu/simd/dropout.h"
#include "kernels/cpu/simd/exp.h"
#include "kernels/cpu/simd/paired.h"

typedef struct {
    int64_t samples, time, units, gates;
    int64_t panels; // of the packed weights
    int64_t groups, slices;
    int threads;
    bool in_bf16, in_pairs;
    int64_t members; // in the workspace
} Recurrence;

Recurrence recurrence_plan(CpuCall *call, int64_t panels);

typedef struct {
    int32_t sample, length;
} Member;

// Some samples, and some units of theirs, at one step. A sample's state lies at its place among the members.
typedef struct {
    Range places; // a group is sorted longest first, so those that have not ended lie together
    Range panels;
    int64_t step, group;
} Stretch;

typedef void StretchTask(const void *context, const Stretch *stretch);

// Deals out the samples, and returns them by place.
const Member *recurrence_deal(const Recurrence *plan, const Operands *data);

// Runs `task` on all that is not padding, from the first step or `backwards`. A step starts when the one
// before it has ended for the same samples.
void recurrence_walk(const Recurrence *plan, const Member *members, bool backwards, StretchTask *task,
                     const void *context);

// Zeroes a sample's padded steps in an [N, time, width] array, which may be NULL.
void recurrence_clear_padding(const Recurrence *plan, Member member, float *values, int64_t width);

// The weights are packed in blocks, [units, PANEL], which lie as slabs for a paired product.
static inline int64_t block_size(const Recurrence *plan) {
    return plan->in_pairs ? slabs_size(PANEL, plan->units) : plan->units * PANEL;
}

static inline int64_t block_offset(const Recurrence *plan, int64_t line, int64_t column) {
    return plan->in_pairs ? column / LANES * slab_size(plan->units) + line * LANES : line * PANEL + column;
}

static inline void block_finish(const Recurrence *plan, float *block) {
    if (plan->in_bf16)
        round_panel(block, plan->units, PANEL);
    else if (plan->in_pairs)
        slabs_balance(block, PANEL, plan->units);
}

// The floats that each group needs to pack its [places, units] for a paired product.
static inline int64_t group_slabs_size(const Recurrence *plan) {
    return plan->in_pairs ? slabs_size(divide_up(plan->samples, plan->groups), plan->units) : 0;
}

// Returns the product's `a`, which is either the rows themselves or `slabs`.
static inline const float *recurrence_operand(const Recurrence *plan, Matrix rows, int64_t count,
                                              float *slabs) {
    if (plan->in_pairs)
        slabs_pack(rows, (Range){0, count}, (Range){0, plan->units}, slabs);
    return plan->in_pairs ? slabs : rows.values;
}

// On one block.
static inline void recurrence_multiply(const Recurrence *plan, const Gemm *product) {
    if (plan->in_bf16)
        gemm_rounded(product, 0);
    else if (plan->in_pairs)
        gemm_paired(product);
    else
        gemm(product);
}

// Between rows of state. The extra line keeps them out of each other's cache sets.
static inline int64_t state_stride(int64_t width) {
    return round_up(width, LINE_FLOATS) + LINE_FLOATS;
}

// Odd steps go through the panels backwards, and so begin with those that are still in the cache.
static inline int64_t stretch_panel(const Stretch *stretch, int64_t turn) {
    return stretch->step % 2 ? stretch->panels.end - 1 - turn : stretch->panels.begin + turn;
}

// A step's products leave the memory bus idle, so they fetch the rows that its cells will then go through.
typedef struct {
    Lookahead lookahead;
    Range places; // those still to fetch
} Fetching;

static inline Fetching fetching_for(const Recurrence *plan, const Stretch *stretch) {
    // A strip of a panel fetches `units` times, and so takes one row.
    return (Fetching){{.pace = (plan->gates + 1) * (int64_t)sizeof(float)},
                      plan->slices == 1 ? stretch->places : (Range){0}};
}

static inline bool fetching_has_room(const Fetching *fetching) {
    return fetching->places.begin < fetching->places.end &&
           fetching->lookahead.count + 2 <= COUNT_OF(fetching->lookahead.spans);
}

// Adds the next place's row of x or of its gradient, and its row of cells, which may be NULL.
static inline void fetching_add(Fetching *fetching, const Recurrence *plan, const float *gates,
                                const float *cells) {
    lookahead_add(&fetching->lookahead, gates, (Range){0, plan->gates * plan->units});
    lookahead_add(&fetching->lookahead, cells, (Range){0, (plan->gates + 1) * plan->units});
    fetching->places.begin++;
}

// mask_factor of LANES weights, from `first` on and `stride` apart.
SPECIALISED Vec mask_factors(WeightMask mask, int64_t first, int64_t stride) {
    const BitsVec counters = (BitsVec)lane_numbers() * (uint32_t)stride + (uint32_t)first;
    return where_kept(counters, mask.key, mask.threshold, splat(mask.scale));
}
