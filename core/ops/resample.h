// Stretches part of an image to another size. The filter is bilinear and widens as the image shrinks, so that
// fine patterns do not alias. Rows are mixed first and columns then, each in the order of its taps.
#pragma once

#include <math.h>

#include "core/ops/tensor.h"

typedef struct {
    double start, length; // of the part, in pixels that need not be whole
    int32_t size;         // of the whole image
    int32_t origin;       // the first of its pixels that is at hand
} CropAxis;

// The values at hand are a window of the image, which covers every tap.
typedef struct {
    CropAxis axes[2]; // down and across
    int64_t stride;   // pixels from one row of the window to the next
} Crop;

EVERYWHERE Crop crop_of_whole(int height, int width) {
    const Crop crop = {{{0, (double)height, height, 0}, {0, (double)width, width, 0}}, width};
    return crop;
}

// The neighbouring pixels that each of `count` outputs is mixed from.
EVERYWHERE int crop_taps(const CropAxis *axis, int count) {
    return (int)fmin(ceil(2 * fmax(axis->length / count, 1.0)), (double)axis->size);
}

EVERYWHERE double crop_centre(const CropAxis *axis, int count, int output) {
    return axis->start + (output + 0.5) * (axis->length / count) - 0.5;
}

// In the whole image.
EVERYWHERE int crop_first_tap(const CropAxis *axis, int count, int output) {
    const double first = floor(crop_centre(axis, count, output) - fmax(axis->length / count, 1.0)) + 1;
    return (int)max64(0, min64((int64_t)first, axis->size - crop_taps(axis, count)));
}

// Fills in a weight for each tap, and returns the first one's place in the window.
EVERYWHERE int crop_weights(const CropAxis *axis, int count, int output, float *weights) {
    const double centre = crop_centre(axis, count, output), reach = fmax(axis->length / count, 1.0);
    const int first = crop_first_tap(axis, count, output), taps = crop_taps(axis, count);
    float sum = 0;
    for (int tap = 0; tap < taps; tap++)
        sum += weights[tap] = (float)fmax(1 - fabs(first + tap - centre) / reach, 0.0);
    for (int tap = 0; tap < taps; tap++)
        weights[tap] /= sum;
    return first - axis->origin;
}

// The pixels that any tap lies on.
static inline Range crop_reach(const CropAxis *axis, int count) {
    const Range reach = {crop_first_tap(axis, count, 0),
                         crop_first_tap(axis, count, count - 1) + crop_taps(axis, count)};
    return reach;
}

// Where the middle of `place`, one of `to` that are spread over a stretch of an axis, falls.
static inline int nearest_place(double start, double length, int place, int to) {
    return (int)(start + (place + 0.5) * length / to);
}

EVERYWHERE uint8_t nearest_byte(float mixed) {
    return (uint8_t)(mixed + 0.5F); // NOLINT(bugprone-incorrect-roundings): never negative
}

// The scratch memory that any crop of up to these lengths needs. `to` is [1, H, W, C].
int64_t resample_scratch_floats(const double lengths[2], Shape to);

// Both images have the channels of `shape` side by side, and are U8 or F32.
void resample(const Crop *crop, const void *window, Shape shape, DType dtype, void *to, float *scratch);
