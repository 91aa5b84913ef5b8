#include "core/train/buckets.h"

#include <string.h>

#include "core/ops/reduce.h"

// Large enough to use a network well, and many enough that little is left when the backward pass ends.
enum { SMALLEST_BUCKET = 1 << 18, LARGEST_BUCKET = 1 << 26, USUAL_BUCKETS = 16 }; // in values

// The next bucket ends with the last trained parameter before `end`. Its bounds follow from the model alone,
// so they are the same on every rank.
static Range bucket_before(const Engine *engine, PassKind kind, int64_t end) {
    const Model *model = &engine->model;
    const int64_t size =
        clamp64(model->values[STORAGE_PARAMETERS] / USUAL_BUCKETS, SMALLEST_BUCKET, LARGEST_BUCKET);
    Range bucket = {0};
    for (int i = model->parameter_count - 1; i >= 0 && bucket.end - bucket.begin < size; i--) {
        const Tensor *tensor = model->parameters[i].tensor;
        int64_t begin = tensor->offset / (int64_t)sizeof(float);
        if (!pass_trains(engine, kind, tensor) || begin >= end)
            continue;
        if (bucket.end && bucket.end - begin > INT32_MAX)
            break;
        bucket = (Range){begin, bucket.end ? bucket.end : begin + tensor_count(tensor)};
    }
    return bucket;
}

// How many ops must have run before nothing more is written to the bucket.
static int ops_before(const Graph *graph, Range bucket) {
    for (int index = graph->op_count - 1; index >= 0; index--)
        for (int i = 0; i < OP_OUTPUTS; i++) {
            const Tensor *tensor = graph->ops[index].out[i];
            int64_t begin = tensor ? tensor->offset / (int64_t)sizeof(float) : 0;
            if (tensor && tensor->storage == STORAGE_GRADIENTS && begin >= bucket.begin && begin < bucket.end)
                return index + 1;
        }
    return 0;
}

bool buckets_add(Graph *graph, const Engine *engine, PassKind kind) {
    // Each rank pads its sequences to its own time. A GPU can record only what precedes an unpaired sum.
    const bool unpaired = kind.split->source->format.longest > 0,
               waits = unpaired && engine->backend->gpu >= 0;
    int place = 0;
    for (Range bucket = bucket_before(engine, kind, INT64_MAX); bucket.end;) {
        Range next = bucket_before(engine, kind, bucket.begin);
        ReduceAttributes reduce = {!next.end, kind.samples == 0, unpaired};
        place = reduce.last || waits ? graph->op_count : (int)max64(place, ops_before(graph, bucket));
        Op op = {&reduce_op,
                 pool_copy(graph->pool, &reduce, sizeof reduce),
                 {flat_tensor(graph, STORAGE_GRADIENTS, bucket)},
                 .layer = "ranks"};
        if (!op.attributes || !op.in[0] || !graph_append(graph, op))
            return false;
        memmove(graph->ops + place + 1, graph->ops + place,
                (size_t)(graph->op_count - 1 - place) * sizeof op);
        graph->ops[place++] = op;
        bucket = next;
    }
    return true;
}
