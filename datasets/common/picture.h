// An image in memory, and resizing it.
#pragma once

#include "core/ops/resample.h"

typedef struct {
    void *values; // [height, width, channels]
    int width, height, channels;
    DType dtype; // U8 or F32
} Picture;

// In pixels, which need not be whole.
typedef struct {
    double left, top, width, height;
} Box;

// Whether one size could be the other, resized. That rounds each side to a pixel.
bool same_proportions(double width, double height, double other_width, double other_height);

// The largest box in the middle of `picture` that has the proportions of `like`.
Box box_in_centre(const Picture *picture, const Picture *like);

// Fills `to`, which has the same channels and type, with what lies in the box. See core/ops/resample.h.
bool picture_resize(const Picture *from, Box box, const Picture *to);
