#include "core/heads/average_precision.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/ops/box.h"

enum { RECALL_STEPS = 100 };

static double extent(const float *box, int begin, int end) {
    return (double)box[end] - box[begin];
}

// The sides were rounded to floats, which must not take an overlap that just meets a threshold below it.
static double shared_extent(const float *a, const float *b, int begin, int end) {
    const double shared = (double)fminf(a[end], b[end]) - fmaxf(a[begin], b[begin]);
    return shared > 0 ? shared + FLT_EPSILON : 0;
}

// With a crowd, it is the share of the detection that lies inside.
static double overlap(const float *found, const float *truth) {
    const double shared = shared_extent(found, truth, BOX_LEFT, BOX_RIGHT) *
                          shared_extent(found, truth, BOX_TOP, BOX_BOTTOM),
                 own = extent(found, BOX_LEFT, BOX_RIGHT) * extent(found, BOX_TOP, BOX_BOTTOM),
                 other = extent(truth, BOX_LEFT, BOX_RIGHT) * extent(truth, BOX_TOP, BOX_BOTTOM);
    return shared > 0 ? shared / (truth[BOX_IS_CROWD] > 0 ? own : own + other - shared) : 0;
}

// At each threshold, a detection takes the true box that it overlaps most among those not yet `taken`.
static void judge(const float *found, BoxRows truth, uint16_t *taken, JudgedBox *judged) {
    double best[IOU_THRESHOLDS] = {0};
    int closest[IOU_THRESHOLDS] = {0};
    for (int i = 0; i < truth.count; i++) {
        const float *box = truth.rows + (int64_t)i * BOX_VALUES;
        const double iou = box[BOX_CLASS] == found[BOX_CLASS] ? overlap(found, box) : 0;
        for (int t = 0; t < IOU_THRESHOLDS && iou >= 0.5 + t * 0.05; t++)
            if (box[BOX_IS_CROWD] > 0) {
                judged->in_crowds |= 1U << t;
            } else if (!(taken[i] >> t & 1) && iou >= best[t]) {
                judged->hits |= 1U << t;
                best[t] = iou;
                closest[t] = i;
            }
    }
    judged->in_crowds &= ~judged->hits;
    for (int t = 0; t < IOU_THRESHOLDS; t++)
        taken[closest[t]] |= judged->hits & 1U << t;
}

bool box_tally_add(BoxTally *tally, int64_t photo, BoxRows detections, BoxRows truth) {
    uint16_t taken[MOST_TRUE_BOXES];
    assert(truth.count > 0 && truth.count <= MOST_TRUE_BOXES);
    memset(taken, 0, (size_t)truth.count * sizeof *taken);
    if (!tally->true_boxes && !(tally->true_boxes = POOL_NEW(&tally->pool, double, tally->classes)))
        return false;
    for (const float *box = truth.rows; box < truth.rows + (int64_t)truth.count * BOX_VALUES;
         box += BOX_VALUES)
        if (box_is_object(box))
            tally->true_boxes[(int)box[BOX_CLASS]]++;
    for (int i = 0; i < detections.count; i++) {
        const float *found = detections.rows + (int64_t)i * BOX_VALUES;
        if (found[BOX_CLASS] < 0)
            break;
        JudgedBox judged = {
            .order = photo * detections.count + i, .score = found[BOX_SCORE], .label = (int)found[BOX_CLASS]};
        judge(found, truth, taken, &judged);
        if (!POOL_APPEND(&tally->pool, tally->judged, tally->count, judged))
            return false;
    }
    return true;
}

static int by_class_and_score(const void *first, const void *second) {
    const JudgedBox *a = first, *b = second;
    return a->label != b->label   ? a->label - b->label
           : a->score != b->score ? (a->score < b->score) - (a->score > b->score)
                                  : (a->order > b->order) - (a->order < b->order);
}

// The mean, over even steps of recall, of the best precision at that recall or a higher one. So it walks from
// the least likely detection back to the likeliest.
static double average_precision(const JudgedBox *judged, Range of_class, double true_boxes, int threshold) {
    double right = 0, counted = 0, best = 0, sum = 0;
    for (int64_t i = of_class.begin; i < of_class.end; i++) {
        right += judged[i].hits >> threshold & 1;
        counted += !(judged[i].in_crowds >> threshold & 1);
    }
    for (int64_t step = RECALL_STEPS, i = of_class.end - 1; step >= 0; step--) {
        for (; i >= of_class.begin && right / true_boxes >= (double)step * (1.0 / RECALL_STEPS); i--) {
            best = fmax(best, right / fmax(counted, 1));
            right -= judged[i].hits >> threshold & 1;
            counted -= !(judged[i].in_crowds >> threshold & 1);
        }
        sum += best;
    }
    return sum / (RECALL_STEPS + 1);
}

void box_tally_score(BoxTally *tally, ClassPrecision *precisions) {
    if (tally->count)
        qsort(tally->judged, (size_t)tally->count, sizeof *tally->judged, by_class_and_score);
    Range own = {0};
    for (int label = 0; label < tally->classes; label++) {
        const double true_boxes = tally->true_boxes ? tally->true_boxes[label] : 0;
        ClassPrecision *precision = &precisions[label];
        for (own.begin = own.end; own.end < tally->count && tally->judged[own.end].label == label;)
            own.end++;
        *precision = (ClassPrecision){(int64_t)true_boxes, true_boxes > 0 ? 0 : NAN, NAN};
        for (int t = 0; true_boxes > 0 && t < IOU_THRESHOLDS; t++) {
            const double value = average_precision(tally->judged, own, true_boxes, t);
            precision->ap += value / IOU_THRESHOLDS;
            precision->ap50 = t == 0 ? value : precision->ap50;
        }
    }
}
