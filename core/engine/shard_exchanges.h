// Adds to a compiled pass the exchanges that sharding needs: a parameter is gathered a little before it is
// used, and its gradient is scattered as soon as it is complete.
//
// Their order follows from the order of the ops alone, since the ranks' passes may differ in size.
#pragma once

#include "core/engine/shards.h"
#include "core/graph/program.h"

typedef struct {
    const Model *model;
    Shards shards;
    bool gathers, scatters;
    bool accumulates; // under SHARD_ALL, the sums are added to those of the step's earlier passes
    bool is_empty;    // this rank has no samples, so it only takes part in the exchanges
} ExchangePlan;

// The pass's own work must end in its first barrier. What follows that works on shares, and stays as it is.
bool program_add_exchanges(Program *program, Graph *graph, const ExchangePlan *plan);
