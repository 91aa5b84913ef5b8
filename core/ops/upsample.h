// Enlarges x[N, H, W, C] by whole factors. Bilinear interpolation aligns the pixels' centres, not the
// corners.
#pragma once

#include "core/ops/op.h"

typedef enum { UPSAMPLE_NEAREST, UPSAMPLE_BILINEAR } UpsampleMode;

typedef struct {
    int scale[2]; // [H, W]
    UpsampleMode mode;
} UpsampleAttributes;

extern const OpType upsample_op, upsample_backward_op;

// Along one axis, either direction makes each pixel from a weighted run of pixels.
typedef struct {
    int scale, size; // of the small image
    bool bilinear, backward;
} Resampling;

static inline Resampling resampling_of(const Op *op, bool backward, int axis) {
    const UpsampleAttributes *upsample = (const UpsampleAttributes *)op->attributes;
    Resampling resampling = {upsample->scale[axis], (backward ? op->out[0] : op->in[0])->shape.dims[1 + axis],
                             upsample->mode == UPSAMPLE_BILINEAR, backward};
    return resampling;
}

EVERYWHERE Range resampling_sources(Resampling axis, int result) {
    int spill = axis.bilinear ? axis.scale / 2 : 0; // how far a small pixel reaches past its own large ones
    if (axis.backward)
        return (Range){max64(0, result * axis.scale - spill),
                       min64((int64_t)(result + 1) * axis.scale + spill, axis.size * axis.scale)};
    int own = result / axis.scale, within = result % axis.scale;
    return (Range){max64(0, own - (within < spill)),
                   min64(own + 1 + (within >= axis.scale - spill), axis.size)};
}

// For a `source` among those of `result`.
EVERYWHERE float resampling_weight(Resampling axis, int result, int source) {
    int64_t small = axis.backward ? result : source, large = axis.backward ? source : result;
    // In the small image, and in halves of a large pixel, so that all is exact.
    int64_t unit = 2 * (int64_t)axis.scale;
    int64_t centre = min64(max64(2 * large + 1 - axis.scale, 0), (axis.size - 1) * unit);
    int64_t distance = max64(centre - small * unit, small * unit - centre);
    return axis.bilinear ? (float)(unit - distance) / (float)unit : 1;
}
