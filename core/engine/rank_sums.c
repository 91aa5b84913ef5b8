#include "core/engine/rank_sums.h"

#include <string.h>

#include "core/engine/exchanges.h"

// Large enough to use a network well, and many enough that little is left when the backward pass ends.
enum { SMALLEST_BUCKET = 1 << 18, LARGEST_BUCKET = 1 << 26, USUAL_BUCKETS = 16 }; // in values

// The next bucket ends with the last trained parameter before `end`. Its bounds follow from the model alone,
// so they are the same on every rank.
static Range bucket_before(const UpdateSetting *setting, int64_t end) {
    const Model *model = &setting->network->model;
    const int64_t size =
        clamp64(model->values[STORAGE_PARAMETERS] / USUAL_BUCKETS, SMALLEST_BUCKET, LARGEST_BUCKET);
    Range bucket = {0};
    for (int i = model->parameter_count - 1; i >= 0 && bucket.end - bucket.begin < size; i--) {
        const Tensor *tensor = model->parameters[i].tensor;
        int64_t begin = tensor->offset / (int64_t)sizeof(float);
        if (!update_trains(setting, &model->parameters[i]) || begin >= end)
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

bool add_rank_sums(Graph *graph, const UpdateSetting *setting, ExchangeAttributes like) {
    // A GPU can record only what precedes an unpaired sum.
    const bool all_go_last = like.unpaired && setting->backend->gpu >= 0;
    int place = 0;
    for (Range bucket = bucket_before(setting, INT64_MAX); bucket.end;) {
        const Range next = bucket_before(setting, bucket.begin);
        like.waits = !next.end;
        place = like.waits || all_go_last ? graph->op_count : (int)max64(place, ops_before(graph, bucket));
        const Op op = exchange_of(graph, graph_flat(graph, STORAGE_GRADIENTS, DTYPE_F32, bucket), like);
        if (!op.type || !graph_append(graph, op))
            return false;
        memmove(graph->ops + place + 1, graph->ops + place,
                (size_t)(graph->op_count - 1 - place) * sizeof op);
        graph->ops[place++] = op;
        bucket = next;
    }
    return true;
}
