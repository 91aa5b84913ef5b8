// The memory plan: a dry run of the calls against a best-fit allocator. Reusing what was freed last
// also keeps small models inside the cache.
#include <limits.h>
#include <string.h>

#include "core/graph/packing.h"
#include "core/graph/program.h"

typedef struct {
    Range *gaps; // free ranges in order of address, never touching; the last is endless
    int gap_count;
    int64_t peak;

    Block *blocks; // of all that was reserved
    int block_count;
    Block **block_of;     // by tensor id; NULL until it is placed
    Block **workspaces;   // by call; NULL for one without
    int *last_call;       // by tensor id: the call after which the tensor's memory is free
    Tensor **first_freed; // by call, and
    Tensor **next_freed;  // by tensor id: those tensors, as a list for each call
    int64_t side_bytes;   // the arena starts with one workspace for all calls of the side branch
} Planner;

enum { NEVER = -1 };

// The side branch may fall this many main calls behind, which is a few layers, before the main one wants
// memory that it still reads.
enum { SIDE_LAG = 8 };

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

static Block *add_block(Planner *planner, int64_t bytes, int index) {
    planner->blocks[planner->block_count] =
        (Block){round_up(bytes, TENSOR_ALIGNMENT), index, index, reserve(planner, bytes)};
    return &planner->blocks[planner->block_count++];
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

// A prologue is still running during the next call.
static int call_that_frees(const CallList *list, int index) {
    for (int lag = list->calls[index].aside ? SIDE_LAG : 0; lag > 0 && index + 1 < list->count;)
        lag -= !list->calls[++index].aside;
    return index + list->calls[index].is_prologue;
}

static void find_lifetimes(Planner *planner, const CallList *list, const Graph *graph) {
    for (int id = 0; id < graph->tensor_count; id++)
        planner->last_call[id] = NEVER;
    for (int index = 0; index < list->count; index++) {
        const Call *call = &list->calls[index];
        const int last = call_that_frees(list, index);
        for (const Op *op = call->op; op < call->op + call->op_count; op++)
            for (int i = 0; i < OP_OPERANDS; i++) {
                const Tensor *tensor = op_arena_operand(op, i);
                if (tensor && planner->last_call[tensor->id] < last)
                    planner->last_call[tensor->id] = last;
            }
        if (call->aside)
            planner->side_bytes = max64(planner->side_bytes, call->workspace_bytes);
    }
    for (int i = 0; i < graph->output_count; i++)
        planner->last_call[tensor_owner(graph->outputs[i])->id] = NEVER;
    for (int id = 0; id < graph->tensor_count; id++)
        if (planner->last_call[id] != NEVER) {
            planner->next_freed[id] = planner->first_freed[planner->last_call[id]];
            planner->first_freed[planner->last_call[id]] = graph->tensors[id];
        }
}

// Whether out[0] can take over the memory of in[0]. `rest` is the op and those after it in the call.
static bool takes_input(const Planner *planner, const Call *call, OpSpan rest, int index) {
    const Op *op = rest.ops;
    const Tensor *input = op_arena_operand(op, 0);
    return op->type->in_place && input && planner->block_of[input->id] &&
           planner->last_call[input->id] == index + call->is_prologue &&
           tensor_bytes(input) == tensor_bytes(op_arena_operand(op, OP_INPUTS)) &&
           !span_readers((OpSpan){op + 1, rest.count - 1}, input) &&
           !(call->is_prologue && span_readers(call_span(call + 1), input));
}

// A tensor gets its place from the first op that writes it.
static void place_written(Planner *planner, const Call *call, OpSpan rest, int index) {
    const Op *op = rest.ops;
    for (int i = 0; i < OP_OPERANDS; i++) {
        Tensor *tensor = op_arena_operand(op, i);
        if (!tensor || !op_writes(op, i) || planner->block_of[tensor->id])
            continue;
        Block *block = NULL;
        if (i == OP_INPUTS && takes_input(planner, call, rest, index)) {
            block = planner->block_of[op_arena_operand(op, 0)->id];
            planner->last_call[op_arena_operand(op, 0)->id] = NEVER; // its memory now belongs to the output
        } else {
            block = add_block(planner, tensor_bytes(tensor), index);
        }
        planner->block_of[tensor->id] = block;
        block->last_call = planner->last_call[tensor->id] == NEVER ? INT_MAX : planner->last_call[tensor->id];
        tensor->offset = block->offset;
    }
}

// A call's ops run as one, so nothing is freed until the last of them.
static void plan_call(Planner *planner, Call *call, int index) {
    for (int i = 0; i < call->op_count; i++)
        place_written(planner, call, (OpSpan){call->op + i, call->op_count - i}, index);
    if (call->aside) {
        call->workspace_offset = 0;
    } else if (call->workspace_bytes) {
        planner->workspaces[index] = add_block(planner, call->workspace_bytes, index);
        call->workspace_offset = planner->workspaces[index]->offset;
        if (!call->is_prologue)
            release(planner, call->workspace_offset, call->workspace_bytes);
    }
    if (index > 0 && call[-1].is_prologue)
        release(planner, call[-1].workspace_offset, call[-1].workspace_bytes);
    for (const Tensor *tensor = planner->first_freed[index]; tensor; tensor = planner->next_freed[tensor->id])
        if (planner->last_call[tensor->id] == index)
            release(planner, tensor->offset, tensor_bytes(tensor));
}

// Takes the tighter plan of packing.h, where it is smaller.
static bool pack(Planner *planner, const CallList *list, const Graph *graph) {
    int64_t peak = 0;
    if (!blocks_pack(planner->blocks, planner->block_count, &peak))
        return false;
    if (peak >= planner->peak)
        return true;
    planner->peak = peak;
    for (int id = 0; id < graph->tensor_count; id++)
        if (planner->block_of[id])
            graph->tensors[id]->offset = planner->block_of[id]->offset;
    for (int index = 0; index < list->count; index++)
        if (planner->workspaces[index])
            list->calls[index].workspace_offset = planner->workspaces[index]->offset;
    return true;
}

static bool lay_out(Program *program, Graph *graph) {
    const CallList *list = &program->list;
    Pool pool = {0};
    Planner planner = {.gaps = POOL_NEW(&pool, Range, graph->tensor_count + 2),
                       .gap_count = 1,
                       .blocks = POOL_NEW(&pool, Block, graph->tensor_count + list->count),
                       .block_of = POOL_NEW(&pool, Block *, graph->tensor_count),
                       .workspaces = POOL_NEW(&pool, Block *, list->count),
                       .last_call = POOL_NEW(&pool, int, graph->tensor_count),
                       .first_freed = POOL_NEW(&pool, Tensor *, list->count),
                       .next_freed = POOL_NEW(&pool, Tensor *, graph->tensor_count)};
    bool ok = planner.gaps && planner.blocks && planner.block_of && planner.workspaces && planner.last_call &&
              planner.first_freed && planner.next_freed;
    if (ok) {
        find_lifetimes(&planner, list, graph);
        planner.peak = round_up(planner.side_bytes, TENSOR_ALIGNMENT);
        planner.gaps[0] = (Range){planner.peak, INT64_MAX};
        for (int index = 0; index < list->count; index++)
            plan_call(&planner, &list->calls[index], index);
        ok = !program->saves_memory || pack(&planner, list, graph);
        graph_place_views(graph);
        program->arena_bytes = planner.peak;
    }
    pool_free(&pool);
    return ok;
}

// Returns how many calls are prologues now.
static int set_prologues(Program *program, bool wanted) {
    CallList *list = &program->list;
    int count = 0;
    for (int index = 0; index < list->count; index++) {
        Call *call = &list->calls[index];
        call->is_prologue = wanted && index + 1 < list->count && program->backend->can_be_prologue(call);
        count += call->is_prologue;
    }
    return count;
}

// Prologues save a few percent of the time and hold their operands longer, so they may cost only as much of
// the memory.
bool program_plan(Program *program, Graph *graph) {
    enum { MOST_PERCENT_FOR_PROLOGUES = 5 };
    set_prologues(program, false);
    if (!lay_out(program, graph))
        return false;
    const int64_t most_bytes = program->arena_bytes + program->arena_bytes * MOST_PERCENT_FOR_PROLOGUES / 100;
    if (!set_prologues(program, program->backend->can_be_prologue && !program->saves_memory))
        return true;
    if (!lay_out(program, graph))
        return false;
    if (program->arena_bytes <= most_bytes)
        return true;
    set_prologues(program, false);
    return lay_out(program, graph);
}
