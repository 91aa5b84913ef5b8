#include "kernels/cpu/simd/recurrence.h"

#include <stdlib.h>

enum {
    SMALLEST_GROUP = 8,        // fewer samples would leave a thread waiting for the weights
    CACHED_WEIGHTS = 1 << 16,  // unless there are so few that they stay close by
    SMALLEST_SLICE = 1 << 17,  // multiplications that repay a barrier
    FEWEST_PAIRED_UNITS = 128, // that repay packing each step's states
};

Recurrence recurrence_plan(CpuCall *call, int64_t panels) {
    const Op *op = call->op;
    const int64_t weights = tensor_count(op->in[RECURRENT_WEIGHT]);
    Recurrence plan = {op->in[0]->shape.dims[0], op->in[0]->shape.dims[1],
                       tensor_width(op->in[RECURRENT_WEIGHT]), recurrent_gates(op), panels};
    const int64_t threads = clamp64(plan.samples * plan.time * weights / SMALLEST_SLICE, 1, call->threads);
    plan.groups = clamp64(plan.samples / (weights <= CACHED_WEIGHTS ? 1 : SMALLEST_GROUP), 1, threads);
    plan.slices = clamp64(plan.samples / plan.groups * weights / SMALLEST_SLICE, 1,
                          min64(panels, threads / plan.groups));
    plan.threads = (int)(plan.groups * plan.slices);
    plan.in_bf16 = call->in_bf16;
    plan.in_pairs = call->may_pair && plan.slices == 1 && plan.units >= FEWEST_PAIRED_UNITS &&
                    plan.samples / plan.groups >= SMALLEST_GROUP;
    plan.members = workspace_reserve(call, 2 * plan.samples * (int64_t)(sizeof(Member) / sizeof(float)));
    call->algorithm = plan.slices > 1 ? "by units" : "by samples";
    return plan;
}

static int longest_first(const void *first, const void *second) {
    const Member *a = first, *b = second;
    return a->length != b->length ? b->length - a->length : a->sample - b->sample;
}

// Dealing in order of length gives every group about the same work.
const Member *recurrence_deal(const Recurrence *plan, const Operands *data) {
    const int32_t *lengths = data->in[RECURRENT_LENGTHS];
    Member *members = (Member *)((float *)data->workspace + plan->members), *sorted = members + plan->samples;
    for (int32_t sample = 0; sample < plan->samples; sample++)
        sorted[sample] = (Member){sample, lengths ? lengths[sample] : (int32_t)plan->time};
    if (lengths)
        qsort(sorted, (size_t)plan->samples, sizeof *sorted, longest_first);
    for (int64_t i = 0; i < plan->samples; i++)
        members[even_share(plan->samples, plan->groups, i % plan->groups).begin + i / plan->groups] =
            sorted[i];
    return members;
}

typedef struct {
    const Recurrence *plan;
    const Member *members;
    bool backwards;
    StretchTask *task;
    const void *context;
    Range turns; // steps, in the order of the walk
} Walk;

static void walk_part(const void *context, int64_t index, int thread) {
    (void)thread;
    const Walk *walk = context;
    const Recurrence *plan = walk->plan;
    for (int64_t turn = walk->turns.begin; turn < walk->turns.end; turn++) {
        Stretch stretch = {even_share(plan->samples, plan->groups, index / plan->slices),
                           even_share(plan->panels, plan->slices, index % plan->slices),
                           walk->backwards ? walk->members[0].length - 1 - turn : turn, index / plan->slices};
        Range *places = &stretch.places;
        while (places->end > places->begin && walk->members[places->end - 1].length <= stretch.step)
            places->end--;
        if (places->end > places->begin)
            walk->task(walk->context, &stretch);
    }
}

void recurrence_walk(const Recurrence *plan, const Member *members, bool backwards, StretchTask *task,
                     const void *context) {
    const int64_t longest = members[0].length, at_once = plan->slices > 1 ? 1 : longest;
    for (int64_t turn = 0; turn < longest; turn += at_once)
        parallel_for(plan->threads, plan->threads, walk_part,
                     &(Walk){plan, members, backwards, task, context, {turn, turn + at_once}});
}

void recurrence_clear_padding(const Recurrence *plan, Member member, float *values, int64_t width) {
    if (values)
        memset(values + (member.sample * plan->time + member.length) * width, 0,
               (size_t)((plan->time - member.length) * width) * sizeof *values);
}
