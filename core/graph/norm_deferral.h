#pragma once

#include "core/graph/backend.h"
#include "core/graph/graph.h"

// Leaves applying a batch norm, and a ReLU after it, to the convolutions and pooling that read its result
// (see core/ops/deferred_norm.h). Call it after all other fusion, for a backend that has `applies_maps`.
bool graph_defer_norms(Graph *graph, const Backend *backend);
