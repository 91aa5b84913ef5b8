// The memory plan: a dry run of the calls against a best-fit allocator. Reusing what was freed last
// also keeps small models inside the cache.
#include <string.h>

#include "core/graph/program.h"

typedef struct {
    Range *gaps; // free ranges in order of address, never touching; the last is endless
    int gap_count;
    int64_t peak;
    int *last_call; // by tensor id: the last call that touches the tensor's memory
} Planner;

enum { RELEASED = -1 };

static int64_t reserve(Planner *planner, int64_t bytes) {
    bytes = round_up(bytes, TENSOR_ALIGNMENT);
    Range *best = &planner->gaps[planner->gap_count - 1], *end = best + 1;
    for (Range *gap = planner->gaps; gap < end; gap++)
        if (gap->end - gap->begin >= bytes && gap->end - gap->begin < best->end - best->begin)
            best = gap;
    int64_t offset = best->begin;
    best->begin += bytes;
    planner->peak = max64(planner->peak, best->begin);
    if (best->begin == best->end) {
        memmove(best, best + 1, (size_t)(end - best - 1) * sizeof *best);
        planner->gap_count--;
    }
    return offset;
}

static void release(Planner *planner, int64_t offset, int64_t bytes) {
    Range freed = {offset, offset + round_up(bytes, TENSOR_ALIGNMENT)};
    Range *next = planner->gaps, *end = planner->gaps + planner->gap_count;
    while (next->begin < freed.end)
        next++;
    Range *first = next > planner->gaps && next[-1].end == freed.begin ? next - 1 : next;
    if (first < next)
        freed.begin = first->begin;
    if (next->begin == freed.end)
        freed.end = next++->end;
    memmove(first + 1, next, (size_t)(end - next) * sizeof *next); // `freed` replaces [first, next)
    *first = freed;
    planner->gap_count += 1 - (int)(next - first);
}

// The arena tensor behind operand `index` (inputs, then outputs), or NULL.
static Tensor *arena_operand(const Op *op, int index) {
    Tensor *tensor = index < OP_INPUTS ? op->in[index] : op->out[index - OP_INPUTS];
    return tensor && tensor_owner(tensor)->storage == STORAGE_ARENA ? tensor_owner(tensor) : NULL;
}

static void plan_call(Planner *planner, Call *call, int index) {
    const Op *op = call->op;
    Tensor *input = arena_operand(op, 0);
    for (int i = 0; i < OP_OUTPUTS; i++) {
        Tensor *output = arena_operand(op, OP_INPUTS + i);
        if (output && i == 0 && op->type->in_place && input && planner->last_call[input->id] == index) {
            output->offset = input->offset;
            planner->last_call[input->id] = RELEASED; // its memory now belongs to the output
        } else if (output) {
            output->offset = reserve(planner, tensor_bytes(output));
        }
    }
    if (call->workspace_bytes) {
        call->workspace_offset = reserve(planner, call->workspace_bytes);
        release(planner, call->workspace_offset, call->workspace_bytes);
    }
    for (int i = 0; i < OP_INPUTS + OP_OUTPUTS; i++) {
        const Tensor *tensor = arena_operand(op, i);
        if (tensor && planner->last_call[tensor->id] == index) {
            release(planner, tensor->offset, tensor_bytes(tensor));
            planner->last_call[tensor->id] = RELEASED;
        }
    }
}

bool program_plan(Program *program, Graph *graph) {
    Planner planner = {.gaps = POOL_NEW(graph->pool, Range, graph->tensor_count + 2),
                       .gap_count = 1,
                       .last_call = POOL_NEW(graph->pool, int, graph->tensor_count)};
    if (!planner.gaps || !planner.last_call)
        return false;
    planner.gaps[0] = (Range){0, INT64_MAX};
    for (int index = 0; index < program->list.count; index++)
        for (int i = 0; i < OP_INPUTS + OP_OUTPUTS; i++) {
            const Tensor *tensor = arena_operand(program->list.calls[index].op, i);
            if (tensor)
                planner.last_call[tensor->id] = index;
        }
    for (int index = 0; index < program->list.count; index++)
        plan_call(&planner, &program->list.calls[index], index);
    for (int id = 0; id < graph->tensor_count; id++) {
        Tensor *tensor = graph->tensors[id];
        tensor->storage = tensor_owner(tensor)->storage;
        tensor->offset = tensor_owner(tensor)->offset;
    }
    program->arena_bytes = planner.peak;
    return true;
}
