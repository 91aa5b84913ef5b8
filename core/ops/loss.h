// A loss adds to running sums in device memory and, while training, gives the gradient of its input.
#pragma once

#include "core/ops/update.h"

typedef enum { LOSS_CROSS_ENTROPY, LOSS_MSE, LOSS_MAE } LossKind;

typedef struct {
    LossKind type;
    double label_smoothing;
} LossAttributes;

// Sums over samples, as F64. Regression errors are means over the targets, in the targets' own units.
enum {
    METRIC_SAMPLES,
    METRIC_LOSS,
    METRIC_CORRECT,
    METRIC_SQUARED_ERROR,
    METRIC_ABSOLUTE_ERROR,
    METRIC_COUNT
};

enum {
    LOSS_OUTPUTS, // [N, classes] logits, or [N, targets] standardised predictions
    LOSS_TARGETS, // [N] I32 classes, or [N, targets]
    LOSS_METRICS,
    LOSS_CONFUSION,                // cross-entropy, optional: I64 counts [true class, predicted class]
    LOSS_SCALING = LOSS_CONFUSION, // regression: the targets' mean and standard deviation, [2, targets]
    LOSS_SCALER,                   // optional, see update.h: its scale multiplies the gradient
};

extern const OpType cross_entropy_op, regression_op;

EVERYWHERE float loss_gradient_scale(const StepValues *step, const float *scaler) {
    return step->sample_weight * (scaler ? scaler[SCALER_SCALE] : 1);
}
