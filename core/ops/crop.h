// Stretches a part of each image to one size, as resample.h defines it. Bytes stay bytes, and every device
// gives the same ones.
#pragma once

#include "core/ops/image.h"
#include "core/ops/resample.h"

typedef struct {
    Shape shape; // of one result: [1, H, W, C]
    bool planar; // as the windows are too, which are then whole images of that shape
} CropAttributes;

enum {
    CROP_WINDOWS, // U8 or F32 [N, room], with room for a result at least
    CROP_PARTS,   // a Crop for each sample, as U8 [N, sizeof(Crop)]
};

enum { MOST_CROP_TAPS = 8 }; // so a crop shrinks by at most half of this

extern const OpType crop_op;

// Zeros stand for a window that is the result as it is.
EVERYWHERE Crop crop_of_sample(const void *parts, int64_t sample, RawImage result) {
    const Crop *crop = (const Crop *)parts + sample;
    return crop->stride ? *crop : crop_of_whole(result.height, result.width);
}

// The taps of one row or column of the result.
typedef struct {
    int first, count;
    float weights[MOST_CROP_TAPS];
} CropTaps;

EVERYWHERE void crop_find_taps(const CropAxis *axis, int count, int output, CropTaps *taps) {
    taps->count = crop_taps(axis, count);
    taps->first = crop_weights(axis, count, output, taps->weights);
}

// One value of the result, ready for image_set. The window's width is the crop's stride.
EVERYWHERE float cropped_value(RawImage window, const CropTaps *down, const CropTaps *across, int channel) {
    float sum = 0;
    for (int w = 0; w < across->count; w++) {
        float column = 0;
        for (int h = 0; h < down->count; h++)
            column += down->weights[h] * image_get(window, down->first + h, across->first + w, channel);
        sum += across->weights[w] * column;
    }
    return window.dtype == DTYPE_U8 ? (float)nearest_byte(sum) : sum;
}
