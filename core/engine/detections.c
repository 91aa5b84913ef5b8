#include "core/engine/detections.h"

static const float *read_boxes(Pool *pool, Backend *backend, const Memory *memory, const Tensor *boxes) {
    float *values = POOL_NEW(pool, float, tensor_count(boxes));
    return values && backend->read(backend, values, memory_address(memory, boxes), tensor_bytes(boxes))
               ? values
               : NULL;
}

bool detections_tally(BoxTally *tally, Backend *backend, const Pass *pass, const Memory *memory,
                      int64_t first_photo) {
    Pool pool = {0};
    const float *found = read_boxes(&pool, backend, memory, pass->detections),
                *truth = found ? read_boxes(&pool, backend, memory, pass->true_boxes) : NULL;
    const int found_rows = pass->detections->shape.dims[1], true_rows = pass->true_boxes->shape.dims[1];
    bool ok = truth != NULL;
    for (int64_t i = 0; ok && i < pass->kind.samples; i++)
        ok = box_tally_add(tally, first_photo + i, (BoxRows){found + i * found_rows * BOX_VALUES, found_rows},
                           (BoxRows){truth + i * true_rows * BOX_VALUES, true_rows});
    pool_free(&pool);
    return ok;
}

// Every rank ends with the boxes of all.
static bool merge_tallies(BoxTally *tally, Ranks *ranks) {
    int64_t *counts = POOL_NEW(&tally->pool, int64_t, ranks->count), total = 0;
    if (!tally->true_boxes)
        tally->true_boxes = POOL_NEW(&tally->pool, double, tally->classes);
    if (!counts || !tally->true_boxes || !ranks_sum(ranks, tally->true_boxes, tally->classes) ||
        !ranks_gather(ranks, &tally->count, sizeof tally->count, counts))
        return false;
    for (int rank = 0; rank < ranks->count; rank++)
        total += counts[rank];
    JudgedBox *all = POOL_NEW(&tally->pool, JudgedBox, total), *next = all;
    for (int rank = 0; all && rank < ranks->count; next += counts[rank++]) {
        for (int64_t i = 0; rank == ranks->rank && i < tally->count; i++)
            next[i] = tally->judged[i];
        if (counts[rank] && !ranks_broadcast_from(ranks, rank, next, counts[rank] * (int64_t)sizeof *next))
            return false;
    }
    tally->judged = all;
    tally->count = total;
    return all != NULL;
}

bool detections_score(BoxTally *tally, Ranks *ranks, ClassPrecision *precisions) {
    const bool ok = ranks_count(ranks) == 1 || merge_tallies(tally, ranks);
    if (ok)
        box_tally_score(tally, precisions);
    pool_free(&tally->pool);
    *tally = (BoxTally){.classes = tally->classes};
    return ok;
}
