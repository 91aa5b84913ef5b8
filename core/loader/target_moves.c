#include "core/loader/target_moves.h"

#include <string.h>

#include "core/ops/box.h"

// A mask as it was before a move.
typedef struct {
    const int32_t *classes;
    int height, width;
} Mask;

static Mask set_aside(const int32_t *mask, const int size[2], int32_t *spare) {
    memcpy(spare, mask, (size_t)size[0] * (size_t)size[1] * sizeof *mask);
    return (Mask){spare, size[0], size[1]};
}

static int32_t class_at(Mask mask, int h, int w) {
    return h < 0 || w < 0 ? -1 : mask.classes[h * mask.width + w];
}

static void crop_mask(const Crop *crop, Mask from, int32_t *to) {
    const CropAxis down = crop->axes[0], across = crop->axes[1];
    for (int h = 0; h < from.height; h++)
        for (int w = 0, from_h = nearest_place(down.start, down.length, h, from.height); w < from.width; w++)
            *to++ = class_at(from, from_h, nearest_place(across.start, across.length, w, from.width));
}

static void warp_mask(const ImageEdit *edit, Mask from, int32_t *to) {
    for (int h = 0; h < from.height; h++)
        for (int w = 0; w < from.width; w++)
            *to++ = class_at(from, warp_source(edit, 0, h, w, from.height),
                             warp_source(edit, 1, h, w, from.width));
}

static void view_mask(const View *view, Mask from, int32_t *to) {
    for (int h = 0; h < from.height; h++)
        for (int w = 0, from_h = view_source(view, 0, h, from.height); w < from.width; w++)
            *to++ = class_at(from, from_h, view_source(view, 1, w, from.width));
}

void move_mask(Moves moves, const int size[2], int32_t *mask, int32_t *spare) {
    if (moves.crop)
        crop_mask(moves.crop, set_aside(mask, size, spare), mask);
    for (int i = 0; i < moves.edit_count; i++)
        if (moves.edits[i].kind == EDIT_WARP)
            warp_mask(&moves.edits[i], set_aside(mask, size, spare), mask);
    if (moves.view && view_moves(moves.view))
        view_mask(moves.view, set_aside(mask, size, spare), mask);
}

// Where a point goes: its new place down and across, as factors of its old ones and of 1. Places are
// fractions of the image's sides, as a box's are.
typedef struct {
    double factors[2][3];
} Affine;

static Affine affine_of_crop(const Crop *crop) {
    Affine affine = {0};
    for (int axis = 0; axis < 2; axis++) {
        affine.factors[axis][axis] = crop->axes[axis].size / crop->axes[axis].length;
        affine.factors[axis][2] = -crop->axes[axis].start / crop->axes[axis].length;
    }
    return affine;
}

// A warp says where each pixel comes from, so this is its inverse. It numbers pixels by their middles.
static Affine affine_of_warp(const ImageEdit *edit, const int size[2]) {
    const float(*warp)[3] = edit->warp;
    const double determinant = (double)warp[0][0] * warp[1][1] - (double)warp[0][1] * warp[1][0];
    const double inverse[2][2] = {{warp[1][1] / determinant, -warp[0][1] / determinant},
                                  {-warp[1][0] / determinant, warp[0][0] / determinant}};
    Affine affine = {0};
    for (int axis = 0; axis < 2; axis++) {
        affine.factors[axis][2] = 0.5 / size[axis];
        for (int from = 0; from < 2; from++) {
            affine.factors[axis][from] = inverse[axis][from] * size[from] / size[axis];
            affine.factors[axis][2] -= inverse[axis][from] * (warp[from][2] + 0.5) / size[axis];
        }
    }
    return affine;
}

static Affine affine_of_view(const View *view, const int size[2]) {
    Affine affine = {0};
    for (int axis = 0; axis < 2; axis++) {
        const double shift = (double)view->shift[axis] / size[axis];
        affine.factors[axis][axis] = view->flip[axis] ? -1 : 1;
        affine.factors[axis][2] = view->flip[axis] ? 1 + shift : -shift;
    }
    return affine;
}

static void move_box(Affine affine, const int size[2], float *box) {
    static const int near_side[] = {BOX_TOP, BOX_LEFT}, far_side[] = {BOX_BOTTOM, BOX_RIGHT};
    const double before[2][2] = {{box[BOX_TOP], box[BOX_BOTTOM]}, {box[BOX_LEFT], box[BOX_RIGHT]}};
    for (int axis = 0; axis < 2; axis++) {
        const double *factors = affine.factors[axis];
        double low = factors[2], high = factors[2];
        for (int from = 0; from < 2; from++) {
            low += factors[from] * before[from][factors[from] < 0];
            high += factors[from] * before[from][factors[from] >= 0];
        }
        const double kept_low = fmax(low, 0), kept_high = fmin(high, 1);
        if ((low < 0 || high > 1) && (kept_high - kept_low) * size[axis] < 1)
            box[BOX_CLASS] = -1;
        box[near_side[axis]] = (float)kept_low;
        box[far_side[axis]] = (float)kept_high;
    }
}

static void move_each_box(Affine affine, const int size[2], float *boxes, int rows) {
    for (float *box = boxes; box < boxes + (int64_t)rows * BOX_VALUES; box += BOX_VALUES)
        if (box[BOX_CLASS] >= 0)
            move_box(affine, size, box);
}

void move_boxes(Moves moves, const int size[2], float *boxes, int rows) {
    if (moves.crop)
        move_each_box(affine_of_crop(moves.crop), size, boxes, rows);
    for (int i = 0; i < moves.edit_count; i++)
        if (moves.edits[i].kind == EDIT_WARP)
            move_each_box(affine_of_warp(&moves.edits[i], size), size, boxes, rows);
    if (moves.view)
        move_each_box(affine_of_view(moves.view, size), size, boxes, rows);
}

void mix_masks(const Patch *patch, const int size[2], int32_t *masks, int samples) {
    const int64_t pixels = (int64_t)size[0] * size[1];
    for (int32_t *mask = masks; mask < masks + samples * pixels; mask += pixels)
        for (int64_t h = patch->begin[0]; h < patch->end[0]; h++)
            for (int64_t w = patch->begin[1]; w < patch->end[1]; w++)
                mask[h * size[1] + w] = mask[pixels + h * size[1] + w];
}

void mix_values(float share, float *values, int width, int samples) {
    for (int64_t i = 0; i < (int64_t)samples * width; i++)
        values[i] = (1 - share) * values[i] + share * values[i + width];
}

void mix_classes(float share, const int32_t *classes, float *fractions, int width, int samples) {
    memset(fractions, 0, (size_t)samples * (size_t)width * sizeof *fractions);
    for (int64_t i = 0; i < samples; i++) {
        fractions[i * width + classes[i]] += 1 - share;
        fractions[i * width + classes[i + 1]] += share;
    }
}
