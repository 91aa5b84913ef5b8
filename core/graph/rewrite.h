// Makes a new list of calls from a program's own, with their kernels, and from new ops. Since the kernels
// stay as they were chosen, no rewrite changes a bit of what a call computes.
#pragma once

#include "core/graph/program.h"

// Set the first two fields of a zeroed one.
typedef struct {
    Program *program;
    Graph *graph;
    Op *ops;
    Call *calls;
    int *origins; // by new call: the old one that it is, or -1
    int op_count, call_count;
} Rewrite;

// Appends an old call, which may be there already. Its ops are returned, so that they can be given other
// tensors of the same shapes. They stay where they are until the next call is appended.
Op *rewrite_keep(Rewrite *rewrite, int call);

// Appends an op, whose outputs exist, for its plain kernel.
bool rewrite_add(Rewrite *rewrite, Op op);

// Replaces the program's calls and the graph's ops, and plans the memory again.
bool rewrite_finish(Rewrite *rewrite);
