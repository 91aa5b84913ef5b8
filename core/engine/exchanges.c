#include "core/engine/exchanges.h"

#include "core/ops/copy.h"

Op exchange_of(Graph *graph, Tensor *tensor, ExchangeAttributes attributes) {
    const void *copy = tensor ? pool_copy(graph->pool, &attributes, sizeof attributes) : NULL;
    return (Op){.type = copy ? &exchange_op : NULL, .attributes = copy, .in = {tensor}, .layer = "ranks"};
}

bool add_shard_exchange(Graph *graph, Tensor *tensor, ExchangeAttributes attributes) {
    const Op op = shard_exchange_of(graph, tensor, attributes);
    return op.type && graph_append(graph, op);
}

// Every op needs a first input, so it names one value, which it leaves alone.
bool add_barrier(Graph *graph) {
    return add_shard_exchange(graph, graph_flat(graph, STORAGE_PARAMETERS, DTYPE_F32, (Range){0, 1}),
                              (ExchangeAttributes){.waits = true});
}

bool add_copy_between(Graph *graph, Tensor *from, Tensor *to) {
    return from && to &&
           graph_append(graph, (Op){.type = &copy_op, .in = {from}, .out = {to}, .layer = "ranks"});
}

Tensor *add_gather(Graph *graph, Shards shards, Tensor *own, bool waits) {
    Tensor *all =
        own ? graph_flat(graph, STORAGE_ARENA, own->dtype, (Range){0, shards.count * tensor_count(own)})
            : NULL;
    if (!all ||
        !add_copy_between(graph, own, graph_view(graph, all, own->shape, shards.rank * tensor_bytes(own))))
        return NULL;
    return add_shard_exchange(graph, all, (ExchangeAttributes){.kind = EXCHANGE_GATHER, .waits = waits})
               ? all
               : NULL;
}
