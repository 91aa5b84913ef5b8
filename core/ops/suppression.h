// Non-maximum suppression: from a detector's outputs (anchors.h) to its detections, F32 [N, rows,
// BOX_VALUES], the likeliest first. Each anchor proposes its box for each class. A proposal is dropped if it
// has no area, or if it overlaps a likelier detection of the same class.
#pragma once

#include "core/ops/anchors.h"

typedef struct {
    AnchorGrid grid;
    int rows;
    float iou;         // above which two boxes overlap
    float least_logit; // of a detection
} SuppressionAttributes;

extern const OpType suppression_op;

// Kernels keep the best proposal that is left of each class. A detection changes only that of its own class,
// so they need no list of proposals and no sort.
typedef struct {
    float logit;
    int place; // among the logits; -1 for no proposal
} Proposal;

// Of equals, the earlier.
EVERYWHERE bool proposal_precedes(Proposal a, Proposal b) {
    return a.logit > b.logit || (a.logit == b.logit && (unsigned)a.place < (unsigned)b.place);
}

// What every proposal that is likely enough precedes.
EVERYWHERE Proposal no_proposal(const SuppressionAttributes *suppression) {
    const Proposal none = {suppression->least_logit, -1};
    return none;
}

// `found` has the `count` detections so far.
EVERYWHERE bool box_survives(const SuppressionAttributes *suppression, BoundingBox box, int label,
                             const float *found, int count) {
    for (int i = 0; i < count; i++, found += BOX_VALUES)
        if ((int)found[BOX_CLASS] == label && box_iou(box, box_in_row(found)) > suppression->iou)
            return false;
    return box.right > box.left && box.bottom > box.top;
}

EVERYWHERE void store_detection(float *row, BoundingBox box, int label, float logit) {
    row[BOX_LEFT] = box.left;
    row[BOX_TOP] = box.top;
    row[BOX_RIGHT] = box.right;
    row[BOX_BOTTOM] = box.bottom;
    row[BOX_CLASS] = (float)label;
    row[BOX_SCORE] = label < 0 ? 0 : 1 / (1 + expf(-logit));
}
