// Ops that exchange a tensor with the other ranks.
#pragma once

#include "core/engine/shards.h"
#include "core/ops/exchange.h"

// `tensor` may be NULL, after a failure. The op has no type after that or a failure of its own.
Op exchange_of(Graph *graph, Tensor *tensor, ExchangeAttributes attributes);

// Under `shard`, each rank's programs differ, so a GPU cannot record their exchanges.
static inline Op shard_exchange_of(Graph *graph, Tensor *tensor, ExchangeAttributes attributes) {
    attributes.unpaired = true;
    return exchange_of(graph, tensor, attributes);
}

// Appends one of those.
bool add_shard_exchange(Graph *graph, Tensor *tensor, ExchangeAttributes attributes);

// Appends an op that waits for all exchanges.
bool add_barrier(Graph *graph);

// Either tensor may be NULL, after a failure.
bool add_copy_between(Graph *graph, Tensor *from, Tensor *to);

// Gathers each rank's `own` vector into one in the arena. Unless it `waits`, a later exchange must.
Tensor *add_gather(Graph *graph, Shards shards, Tensor *own, bool waits);
