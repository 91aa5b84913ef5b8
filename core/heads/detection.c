// Boxes around objects, from the anchors of a detection_head.
#include "core/heads/head.h"
#include "core/ops/detection_loss.h"

typedef struct {
    double focal, alpha, delta, box_weight, match, ignore, nms;
    int max_boxes;
} Detection;

static const Option options[] = {
    {OPTION(Detection, focal, read_real), "2", "the gamma of the focal loss on each anchor's classes",
     .max = 100},
    {OPTION(Detection, alpha, read_real), "0.25", "the weight of objects in it; the background has the rest",
     .above_min = true, FRACTION},
    {OPTION(Detection, delta, read_real), "0.1",
     "the miss, in anchor sides, from which the box loss is linear", .max = 1e30},
    {OPTION(Detection, box_weight, read_real), "1", "the box loss is multiplied by this", .max = 1e30},
    {OPTION(Detection, match, read_real), "0.5", "the IoU from which an anchor stands for a true box",
     .above_min = true, .max = 1},
    {OPTION(Detection, ignore, read_real), "0.4", "the IoU from which an anchor is no longer background",
     .above_min = true, .max = 1},
    {OPTION(Detection, nms, read_real), "0.5",
     "the IoU above which a box is dropped for a likelier one of its class", FRACTION},
    {OPTION(Detection, max_boxes, read_int), "100", "the most boxes that are found in one photo", .min = 1,
     .max = MOST_TRUE_BOXES},
    {0},
};

static double box_loss(HeadTotals totals) {
    return totals.sums[SUM_BOX_LOSS] / totals.sums[SUM_DIVISOR];
}

// Over the classes that have true boxes.
static double mean_precision(HeadTotals totals, bool at_half) {
    double sum = 0, count = 0;
    for (const ClassPrecision *own = totals.precisions; own < totals.precisions + totals.classes; own++)
        if (own->true_boxes) {
            sum += at_half ? own->ap50 : own->ap;
            count++;
        }
    return sum / count;
}

static double map(HeadTotals totals) {
    return mean_precision(totals, false);
}

static double map50(HeadTotals totals) {
    return mean_precision(totals, true);
}

static const Metric metrics[] = {
    {"box_loss", "box loss", "box", box_loss},
    {"map", "mAP", "mAP", map, .scope = FROM_VALIDATION, .rises = true, .is_share = true, .prominence = 2},
    {"map50", "mAP50", "mAP50", map50, .scope = FROM_VALIDATION, .rises = true, .is_share = true,
     .prominence = 1},
    {0},
};

static double one_photo(const Head *head, const void *target) {
    (void)head, (void)target;
    return 1;
}

// The model fills in the anchors, once it is built.
static bool bind(Head *head, const void *settings, Pool *pool) {
    const Detection *own = settings;
    (void)pool;
    head->attributes.focal = (float)own->focal;
    head->attributes.curve =
        (RegressionCurve){.delta = (float)own->delta,
                          .curvature = own->delta > 0 ? (float)(own->box_weight / own->delta / 2) : 0,
                          .slope = (float)own->box_weight};
    head->attributes.detection = (DetectionRules){
        .match = (float)own->match, .ignore = (float)own->ignore, .alpha = (float)own->alpha};
    head->suppression = (SuppressionAttributes){.rows = own->max_boxes, .iou = (float)own->nms};
    if (own->ignore > own->match)
        return node_refuse(head->loss_node, "ignore is %g, but it cannot be above match, which is %g",
                           own->ignore, own->match);
    return head->attributes.output == 0 || node_refuse(head->node, "a detector has only one output");
}

static const HeadType box_head = {
    .target = TARGET_BOXES,
    .metrics = metrics,
    .op = &detection_loss_op,
    .divisor = one_photo,
};

const LossType detection_loss = {
    .word = "detection",
    .options = options,
    .head = &box_head,
    .bind = bind,
};
