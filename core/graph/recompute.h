// Trades work for memory: some activations are dropped in the forward pass, and the calls that made them run
// again when the backward pass needs them.
#pragma once

#include "core/graph/program.h"

// An order for the first `call_count` calls of a list, in which some come more than once.
typedef struct {
    int *calls;
    int count, call_count;
    double extra_work; // as a share of the list's own
    bool fits;         // it keeps to the budget that was asked for
} CallOrder;

// Looks for the least extra work that keeps the live activations within `budget` bytes. Where that would add
// over `most_work` times the list's own, it looks for the least memory that so much allows. The order follows
// from the ops alone, so every machine finds the same.
bool recompute_choose(Pool *pool, const CallList *list, const Graph *graph, int64_t budget, double most_work,
                      CallOrder *order);

// The order may be that of another list with the same ops in other sizes.
bool recompute_apply(Program *program, Graph *graph, const CallOrder *order);
