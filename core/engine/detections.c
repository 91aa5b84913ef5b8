#include "core/engine/detections.h"

#include "core/engine/readback.h"

bool detections_tally(BoxTally *tally, Backend *backend, const Pass *pass, const Memory *memory,
                      int64_t first_photo) {
    const Range all = {0, pass->kind.samples};
    Pool pool = {0};
    const float *found = read_samples(&pool, backend, memory, pass->detections, all),
                *truth = found ? read_samples(&pool, backend, memory, *pass->targets, all) : NULL;
    const int found_rows = pass->detections->shape.dims[1], true_rows = pass->targets[0]->shape.dims[1];
    bool ok = truth != NULL;
    for (int64_t i = 0; ok && i < pass->kind.samples; i++)
        ok = box_tally_add(tally, first_photo + i, (BoxRows){found + i * found_rows * BOX_VALUES, found_rows},
                           (BoxRows){truth + i * true_rows * BOX_VALUES, true_rows});
    pool_free(&pool);
    return ok;
}

// Every rank ends with the boxes of all.
static bool merge_tallies(BoxTally *tally, Ranks *ranks) {
    if (!tally->true_boxes)
        tally->true_boxes = POOL_NEW(&tally->pool, double, tally->classes);
    return tally->true_boxes && ranks_sum(ranks, tally->true_boxes, tally->classes) &&
           (tally->judged =
                ranks_concatenate(ranks, &tally->pool, tally->judged, sizeof *tally->judged, &tally->count));
}

bool detections_score(BoxTally *tally, Ranks *ranks, ClassPrecision *precisions) {
    const bool ok = ranks_count(ranks) == 1 || merge_tallies(tally, ranks);
    if (ok)
        box_tally_score(tally, precisions);
    pool_free(&tally->pool);
    *tally = (BoxTally){.classes = tally->classes};
    return ok;
}
