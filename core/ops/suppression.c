#include "core/ops/suppression.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const SuppressionAttributes *suppression = op->attributes;
    out[0] = (Tensor){.shape = DIMS(op->in[0]->shape.dims[0], suppression->rows, BOX_VALUES)};
    return true;
}

static bool overlaps_any(const SuppressionAttributes *suppression, const float *row, const double *found,
                         int count) {
    for (; count > 0; count--, found += BOX_VALUES) {
        const BoundingBox other = {(float)found[BOX_LEFT], (float)found[BOX_TOP], (float)found[BOX_RIGHT],
                                   (float)found[BOX_BOTTOM]};
        if (found[BOX_CLASS] == row[BOX_CLASS] && box_iou(box_in_row(row), other) > suppression->iou)
            return true;
    }
    return false;
}

// Goes through all proposals in their order.
static void suppress(const SuppressionAttributes *suppression, const double *outputs, double *found) {
    const AnchorGrid *grid = &suppression->grid;
    int count = 0;
    for (Proposal last = {INFINITY}; count < suppression->rows;) {
        Proposal next = no_proposal(suppression);
        for (int place = 0; place < offsets_place(grid, 0); place++) {
            const Proposal own = {(float)outputs[place], place};
            next = proposal_precedes(last, own) && proposal_precedes(own, next) ? own : next;
        }
        if (next.place < 0)
            break;
        const int anchor = next.place / grid->classes;
        float offsets[OFFSET_VALUES], row[BOX_VALUES];
        for (int i = 0; i < OFFSET_VALUES; i++)
            offsets[i] = (float)outputs[offsets_place(grid, anchor) + i];
        const BoundingBox box = box_decode(anchor_at(grid, anchor), offsets);
        store_detection(row, box, next.place % grid->classes, next.logit);
        if (box_area(box) > 0 && !overlaps_any(suppression, row, found, count)) {
            for (int i = 0; i < BOX_VALUES; i++)
                found[count * BOX_VALUES + i] = row[i];
            count++;
        }
        last = next;
    }
    for (; count < suppression->rows; count++)
        found[count * BOX_VALUES + BOX_CLASS] = -1;
}

static void reference(const Op *op, const Operands *data) {
    const SuppressionAttributes *suppression = op->attributes;
    for (int64_t n = 0; n < op->in[0]->shape.dims[0]; n++)
        suppress(suppression, (const double *)data->in[0] + n * tensor_width(op->in[0]),
                 (double *)data->out[0] + n * suppression->rows * BOX_VALUES);
}

static const OpSample samples[] = {
    {&(SuppressionAttributes){SMALL_GRID(3), 40, 0.3F, -9}, {{SMALL_GRID_OUTPUTS(3, 3)}}, .evaluating = true},
    {&(SuppressionAttributes){SMALL_GRID(1), 30, 0.1F, 0.5F},
     {{SMALL_GRID_OUTPUTS(4, 1), .low = -2, .high = 2}},
     .evaluating = true},
    {&(SuppressionAttributes){SMALL_GRID(270), 9, 0.5F, -INFINITY},
     {{SMALL_GRID_OUTPUTS(1, 270), .low = -5, .high = 5}},
     .evaluating = true},
};

const OpType suppression_op = {
    .name = "suppression",
    .infer = infer,
    .reference = reference,
    OP_SAMPLES(samples),
};
