// Changes targets on the host as the device will change their images. The host must know them, because a
// loss's divisor counts the pixels that have a class. Every `size` is the image's [H, W].
#pragma once

#include "core/ops/image_edit.h"
#include "core/ops/mix.h"
#include "core/ops/resample.h"

// What one image goes through, in this order. The pointers are NULL for what it does not.
typedef struct {
    const Crop *crop;
    const ImageEdit *edits;
    int edit_count;
    const View *view;
} Moves;

// What comes in from outside the image has no class. `spare` has room for a mask.
void move_mask(Moves moves, const int size[2], int32_t *mask, int32_t *spare);

// `boxes` is [rows, BOX_VALUES]. A turned box becomes the upright one around it. Boxes are cut off at the
// image's edge, and one that is cut to under a pixel is taken out.
void move_boxes(Moves moves, const int size[2], float *boxes, int rows);

// These take `samples` + 1 targets, and mix each with the next. `share` is the next one's.
void mix_masks(const Patch *patch, const int size[2], int32_t *masks, int samples);
void mix_values(float share, float *values, int width, int samples);
void mix_classes(float share, const int32_t *classes, float *fractions, int width, int samples);
