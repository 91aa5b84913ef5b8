// One image of a batch as it lies on disk, before it is normalised.
#pragma once

#include "core/ops/op.h"

typedef struct {
    void *values;
    DType dtype; // U8, F32 or, in a reference kernel, F64
    int height, width, channels;
    bool planar; // its values lie in C, H, W order
} RawImage;

// The first of a batch that is [N, H, W, C].
static inline RawImage raw_image(const Tensor *batch, void *values, bool planar) {
    const int *dims = batch->shape.dims;
    const RawImage image = {values, batch->dtype, dims[1], dims[2], dims[3], planar};
    return image;
}

// The same in a reference kernel.
static inline RawImage reference_image(const Tensor *batch, void *values, bool planar) {
    RawImage image = raw_image(batch, values, planar);
    image.dtype = image.dtype == DTYPE_U8 ? DTYPE_U8 : DTYPE_F64;
    return image;
}

// The image that lies `values` further on.
EVERYWHERE RawImage image_after(RawImage image, int64_t values) {
    image.values = (char *)image.values + values * (image.dtype == DTYPE_U8    ? 1
                                                    : image.dtype == DTYPE_F32 ? 4
                                                                               : 8);
    return image;
}

EVERYWHERE int image_count(RawImage image) {
    return image.height * image.width * image.channels;
}

EVERYWHERE RawImage image_of_sample(RawImage first, int64_t sample) {
    return image_after(first, sample * image_count(first));
}

EVERYWHERE int image_index(RawImage image, int h, int w, int channel) {
    return image.planar ? (channel * image.height + h) * image.width + w
                        : (h * image.width + w) * image.channels + channel;
}

EVERYWHERE float image_get(RawImage image, int h, int w, int channel) {
    const int at = image_index(image, h, w, channel);
    return image.dtype == DTYPE_U8    ? (float)((const uint8_t *)image.values)[at]
           : image.dtype == DTYPE_F32 ? ((const float *)image.values)[at]
                                      : (float)((const double *)image.values)[at];
}

// A byte drops the value's fraction.
EVERYWHERE void image_set(RawImage image, int h, int w, int channel, float value) {
    const int at = image_index(image, h, w, channel);
    if (image.dtype == DTYPE_U8)
        ((uint8_t *)image.values)[at] = (uint8_t)value;
    else if (image.dtype == DTYPE_F32)
        ((float *)image.values)[at] = value;
    else
        ((double *)image.values)[at] = value;
}
