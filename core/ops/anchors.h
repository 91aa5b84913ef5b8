// Anchors are boxes of a few fixed shapes around each cell of several feature maps, the levels. For each, a
// detector gives a logit for every class, and four offsets that move the anchor onto the object. One sample's
// outputs are a vector: the logits [anchors, classes], and then the offsets [anchors, 4]. Anchors are counted
// by level, row, column and shape.
#pragma once

#include <math.h>

#include "core/ops/box.h"
#include "core/ops/op.h"

enum { MOST_LEVELS = 8, MOST_ANCHOR_SHAPES = 16 };

// As in Faster R-CNN: the move of the centre in anchor sides, and the logarithm of the growth.
enum { OFFSET_X, OFFSET_Y, OFFSET_WIDTH, OFFSET_HEIGHT, OFFSET_VALUES };

// The cells of a level cover the photo evenly.
typedef struct {
    int levels, shapes, classes, anchors;
    struct {
        int rows, columns;
    } cells[MOST_LEVELS];
    struct {
        float height, width; // in cells
    } sides[MOST_ANCHOR_SHAPES];
} AnchorGrid;

// In fractions of the photo.
typedef struct {
    float left, top, right, bottom;
} BoundingBox;

// The decoded `boxes` [N, anchors, 4] and the `scores` [N, anchors, classes] of a detector's outputs.
void anchors_to_onnx(const AnchorGrid *grid, const Tensor *outputs, Onnx *onnx, OnnxValue *boxes,
                     OnnxValue *scores);

// For the samples of ops.
#define SMALL_GRID(class_count)                                                           \
    {                                                                                     \
        .levels = 3, .shapes = 3, .classes = (class_count), .anchors = 3 * (42 + 12 + 1), \
        .cells = {{6, 7}, {3, 4}, {1, 1}}, .sides = {                                     \
            {1.1F, 0.7F},                                                                 \
            {0.8F, 1.3F},                                                                 \
            {2.1F, 2.2F}                                                                  \
        }                                                                                 \
    }
#define SMALL_GRID_OUTPUTS(samples, class_count) DIMS(samples, 165 * ((class_count) + OFFSET_VALUES))

// The rest is the arithmetic that every backend's kernels share.

// Where an anchor's offsets lie in one sample's outputs.
EVERYWHERE int offsets_place(const AnchorGrid *grid, int anchor) {
    return grid->anchors * grid->classes + anchor * OFFSET_VALUES;
}

EVERYWHERE BoundingBox cell_anchor(const AnchorGrid *grid, int level, int row, int column, int shape) {
    const float down = 1 / (float)grid->cells[level].rows, across = 1 / (float)grid->cells[level].columns;
    const float y = (float)row + 0.5F, x = (float)column + 0.5F;
    const float half_height = grid->sides[shape].height / 2, half_width = grid->sides[shape].width / 2;
    const BoundingBox anchor = {(x - half_width) * across, (y - half_height) * down,
                                (x + half_width) * across, (y + half_height) * down};
    return anchor;
}

EVERYWHERE BoundingBox anchor_at(const AnchorGrid *grid, int anchor) {
    int level = 0, cell = anchor / grid->shapes;
    for (; cell >= grid->cells[level].rows * grid->cells[level].columns; level++)
        cell -= grid->cells[level].rows * grid->cells[level].columns;
    return cell_anchor(grid, level, cell / grid->cells[level].columns, cell % grid->cells[level].columns,
                       anchor % grid->shapes);
}

// From a row of true boxes or of detections.
EVERYWHERE BoundingBox box_in_row(const float *row) {
    const BoundingBox box = {row[BOX_LEFT], row[BOX_TOP], row[BOX_RIGHT], row[BOX_BOTTOM]};
    return box;
}

EVERYWHERE float box_area(BoundingBox box) {
    return (box.right - box.left) * (box.bottom - box.top);
}

EVERYWHERE float box_intersection(BoundingBox a, BoundingBox b) {
    const float width = (a.right < b.right ? a.right : b.right) - (a.left > b.left ? a.left : b.left),
                height = (a.bottom < b.bottom ? a.bottom : b.bottom) - (a.top > b.top ? a.top : b.top);
    return width > 0 && height > 0 ? width * height : 0;
}

// Intersection over union.
EVERYWHERE float box_iou(BoundingBox a, BoundingBox b) {
    const float shared = box_intersection(a, b);
    return shared > 0 ? shared / (box_area(a) + box_area(b) - shared) : 0;
}

// The offset that would take the anchor to the box.
EVERYWHERE float box_offset(BoundingBox anchor, BoundingBox box, int which) {
    const bool across = which == OFFSET_X || which == OFFSET_WIDTH;
    const float anchor_begin = across ? anchor.left : anchor.top, begin = across ? box.left : box.top,
                anchor_side = (across ? anchor.right : anchor.bottom) - anchor_begin,
                side = (across ? box.right : box.bottom) - begin;
    return which < OFFSET_WIDTH ? (begin - anchor_begin + (side - anchor_side) / 2) / anchor_side
                                : logf(side / anchor_side);
}

#define LARGEST_GROWTH 4.135167F // log(1000 / 16), as in Detectron

EVERYWHERE float within_photo(float place) {
    return fminf(fmaxf(place, 0), 1);
}

EVERYWHERE BoundingBox box_decode(BoundingBox anchor, const float offsets[OFFSET_VALUES]) {
    const float width = anchor.right - anchor.left, height = anchor.bottom - anchor.top;
    const float x = anchor.left + (offsets[OFFSET_X] + 0.5F) * width,
                y = anchor.top + (offsets[OFFSET_Y] + 0.5F) * height,
                half_width = expf(fminf(offsets[OFFSET_WIDTH], LARGEST_GROWTH)) * width / 2,
                half_height = expf(fminf(offsets[OFFSET_HEIGHT], LARGEST_GROWTH)) * height / 2;
    const BoundingBox box = {within_photo(x - half_width), within_photo(y - half_height),
                             within_photo(x + half_width), within_photo(y + half_height)};
    return box;
}
