// A loss adds to running sums in device memory and, while training, gives the gradient of its input.
#pragma once

#include "core/ops/update.h"

typedef enum { LOSS_CROSS_ENTROPY, LOSS_MSE, LOSS_MAE } LossKind;

typedef struct {
    LossKind type;
    double label_smoothing;
    int padding; // columns of logits after the last class, which count for nothing and get no gradient
} LossAttributes;

// Sums, as F64, over the targets: a sample's one, or its pixels' or tokens'. Regression errors are means over
// a sample's values, in their own units.
enum {
    METRIC_SAMPLES,
    METRIC_TARGETS,
    METRIC_LOSS,
    METRIC_LOG_LOSS, // cross-entropy without smoothing, for perplexity
    METRIC_CORRECT,
    METRIC_SQUARED_ERROR,
    METRIC_ABSOLUTE_ERROR,
    METRIC_COUNT
};

enum {
    LOSS_OUTPUTS, // [N, ..., classes] logits, or [N, targets] standardised predictions
    LOSS_TARGETS, // [N, ...] I32 classes, of which a negative one counts for nothing; or [N, targets]
    LOSS_METRICS,
    LOSS_CONFUSION,                // cross-entropy, optional: I64 counts [true class, predicted class]
    LOSS_SCALING = LOSS_CONFUSION, // regression: the targets' mean and standard deviation, [2, targets]
    LOSS_SCALER,                   // optional, see update.h: its scale multiplies the gradient
};

extern const OpType cross_entropy_op, regression_op;

static inline int loss_classes(const Op *op) {
    return tensor_width(op->in[LOSS_OUTPUTS]) - ((const LossAttributes *)op->attributes)->padding;
}

EVERYWHERE float loss_gradient_scale(const StepValues *step, const float *scaler) {
    return step->sample_weight * (scaler ? scaler[SCALER_SCALE] : 1);
}
