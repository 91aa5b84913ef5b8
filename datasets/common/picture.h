// An image in memory, and resizing it.
#pragma once

#include "core/ops/tensor.h"

typedef struct {
    void *values; // [height, width, channels]
    int width, height, channels;
    DType dtype; // U8 or F32
} Picture;

// In pixels, which need not be whole.
typedef struct {
    double left, top, width, height;
} Box;

// The largest box in the middle of `picture` that has the proportions of `like`.
Box box_in_centre(const Picture *picture, const Picture *like);

// Fills `to`, which has the same channels and type, with what lies in the box. The filter is bilinear and
// widens as the picture shrinks, so that fine patterns do not alias.
bool picture_resize(const Picture *from, Box box, const Picture *to);

// Where the middle of `place`, one of `to` that are spread over a stretch of an axis, falls.
static inline int nearest_place(double start, double length, int place, int to) {
    return (int)(start + (place + 0.5) * length / to);
}
