// RetinaNet's loss (Lin, Goyal, Girshick, He and Dollár), with the slots of loss.h. The outputs are those of
// anchors.h, and the targets are true boxes. Every anchor is matched with one of those, or is background, or
// is ignored. A photo's loss is the focal loss of the logits plus the `curve` of the matched anchors'
// offsets, over the number of those anchors.
#pragma once

#include "core/ops/loss.h"

extern const OpType detection_loss_op;

// What an anchor has in place of the row of its true box.
enum { ANCHOR_BACKGROUND = -1, ANCHOR_IGNORED = -2 };

EVERYWHERE int nearest_cell(float begin, float end, int cells) {
    return (int)fminf(within_photo((begin + end) / 2) * (float)cells, (float)(cells - 1));
}

// The IoU from which an anchor is matched on account of this true box. It is lower than the rule for a box
// that no anchor fits so well, which would otherwise never be learned. A shape fits best in the cell that has
// the box's centre. Many cells may fit as well, and rounding must not choose among them.
EVERYWHERE float enough_iou(const DetectionRules *rules, const float *row) {
    const AnchorGrid *grid = &rules->grid;
    const BoundingBox box = box_in_row(row);
    float best = 0;
    for (int level = 0; level < grid->levels; level++) {
        const int down = nearest_cell(box.top, box.bottom, grid->cells[level].rows),
                  across = nearest_cell(box.left, box.right, grid->cells[level].columns);
        for (int shape = 0; shape < grid->shapes; shape++)
            best = fmaxf(best, box_iou(box, cell_anchor(grid, level, down, across, shape)));
    }
    return best > 0 ? fminf(rules->match, best * 0.9999F) : rules->match;
}

// The row of the true box that the anchor overlaps most, if it is matched. One that lies mostly in a crowd is
// not background. `enough` has each row's enough_iou.
EVERYWHERE int anchor_match(const DetectionRules *rules, BoundingBox anchor, const float *boxes,
                            const float *enough, int rows) {
    float best = 0;
    int closest = 0;
    bool is_matched = false, is_in_crowd = false;
    for (int i = 0; i < rows; i++, boxes += BOX_VALUES) {
        if (boxes[BOX_CLASS] < 0)
            continue;
        if (boxes[BOX_IS_CROWD] > 0.5F) {
            is_in_crowd |= 2 * box_intersection(anchor, box_in_row(boxes)) >= box_area(anchor);
            continue;
        }
        const float iou = box_iou(anchor, box_in_row(boxes));
        is_matched |= iou >= enough[i];
        closest = iou > best ? i : closest;
        best = iou > best ? iou : best;
    }
    return is_matched ? closest : is_in_crowd || best >= rules->ignore ? ANCHOR_IGNORED : ANCHOR_BACKGROUND;
}

EVERYWHERE LossTerm focal_term(const LossAttributes *loss, float logit, bool is_object) {
    const float weight = is_object ? loss->detection.alpha : 1 - loss->detection.alpha;
    LossTerm term = binary_term(logit, is_object, 1, loss->focal);
    term.loss *= weight;
    term.slope *= weight;
    return term;
}
