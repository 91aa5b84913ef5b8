// The one number that all gradients are multiplied by before the update, for clipping and for fp16.
#pragma once

#include <math.h>

#include "core/ops/op.h"

// fp16 gradients would underflow, so the loss is scaled up. The scale halves when a gradient overflows,
// and doubles after enough steps in a row without that. A scaler is F32[SCALER_COUNT], in device memory.
enum { SCALER_SCALE, SCALER_GOOD_STEPS, SCALER_COUNT };
enum { FIRST_LOSS_SCALE = 1 << 16, STEPS_TO_GROW_SCALE = 2000, SKIP_UPDATE = -1 };

typedef struct {
    float clip_norm;  // 0 for none
    bool only_length; // the result is the gradients' length, for a second such op to join with other ranks'
} GradientFactorAttributes;

// Its one value undoes the loss scale and clips the gradients, or is SKIP_UPDATE.
// It moves the scaler, which is optional, on by one step. 16-bit gradients are optional too.
enum { FACTOR_GRADIENTS, FACTOR_SCALER, FACTOR_HALF_GRADIENTS };
extern const OpType gradient_factor_op;

EVERYWHERE float gradient_factor(GradientFactorAttributes attributes, double sum_of_squares, float *scaler) {
    double scale = scaler ? scaler[SCALER_SCALE] : 1, length = sqrt(sum_of_squares) / scale;
    bool finite = length < INFINITY;
    if (attributes.only_length)
        return (float)length;
    if (scaler) {
        bool grows = finite && scaler[SCALER_GOOD_STEPS] + 1 >= STEPS_TO_GROW_SCALE;
        double next = grows ? 2 * scale : finite ? scale : scale / 2;
        scaler[SCALER_SCALE] = (float)fmin(fmax(next, 0x1p-24), 0x1p40);
        scaler[SCALER_GOOD_STEPS] = finite && !grows ? scaler[SCALER_GOOD_STEPS] + 1 : 0;
    }
    if (!finite) // without a scaler this is divergence, which must show
        return scaler ? (float)SKIP_UPDATE : NAN;
    double clipping = attributes.clip_norm > 0 ? fmin(attributes.clip_norm / (length + 1e-6), 1.0) : 1;
    return (float)(clipping / scale);
}
