#pragma once

#include "core/graph/graph.h"

// Joins the backward op of a batch norm with those of the SiLU or hardswish, and of the squeeze-and-excite,
// after it. Only the CPU has a kernel for the result. Call it before graph_fuse, which can then fold that
// activation into the forward op.
bool graph_fuse_norms(Graph *graph);

// Has the op before a batch norm, in each direction, take the sums that the norm starts with. This too is for
// the CPU alone. Call it after graph_fuse.
bool graph_hand_on_totals(Graph *graph);
