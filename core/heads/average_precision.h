// COCO's average precision, as pycocotools computes it for boxes of all sizes.
#pragma once

#include "core/base/pool.h"

enum { IOU_THRESHOLDS = 10 }; // from 0.5 to 0.95

// How one detection fared, with a bit for each threshold.
typedef struct {
    int64_t order; // of its photo, and of it there, which decides between equal scores
    float score;
    int32_t label;
    uint16_t hits, in_crowds; // one in a crowd is neither right nor wrong
} JudgedBox;

// The photos so far. Set `classes` in a zeroed one. Its pool needs freeing.
typedef struct {
    int classes;
    Pool pool;
    JudgedBox *judged;
    int64_t count;
    double *true_boxes; // [classes], less the crowds; NULL before the first photo
} BoxTally;

// [count, BOX_VALUES], as in core/ops/box.h.
typedef struct {
    const float *rows;
    int count;
} BoxRows;

// The detections come likeliest first, and each photo has as many rows for them.
bool box_tally_add(BoxTally *tally, int64_t photo, BoxRows detections, BoxRows truth);

// The averages are NaN for a class with no true box.
typedef struct {
    int64_t true_boxes;
    double ap, ap50;
} ClassPrecision;

// Fills `classes` of them, and sorts the tally.
void box_tally_score(BoxTally *tally, ClassPrecision *precisions);
