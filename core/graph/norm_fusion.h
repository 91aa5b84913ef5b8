#pragma once

#include "core/graph/graph.h"

// Joins the backward op of a batch norm with those of the SiLU or hardswish, and of the squeeze-and-excite,
// after it. Only the CPU has a kernel for the result. Call it before graph_fuse, which can then fold that
// activation into the forward op.
bool graph_fuse_norms(Graph *graph);
