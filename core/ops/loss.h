// A loss adds to running sums in device memory and, while training, gives the gradient of its input.
#pragma once

#include <math.h>

#include "core/ops/anchors.h"
#include "core/ops/update.h"

// curvature * miss^2 within `delta` of the target, and slope * (|miss| - delta / 2) beyond.
typedef struct {
    float delta, curvature, slope;
    bool stays_standardised; // in the reported loss, which is otherwise in the targets' own units
} RegressionCurve;

// See detection_loss.h.
typedef struct {
    AnchorGrid grid;
    float match, ignore; // the IoU with a true box from which an anchor stands for it, or is not background
    float alpha;         // the weight of an object's logit; every other has 1 - alpha
} DetectionRules;

typedef struct {
    int output;             // its place in StepValues.loss_weights
    double label_smoothing; // of both cross-entropies over classes
    float focal;            // the power of 1 - p that scales each term of a weighted or binary cross-entropy
    float threshold;        // binary: the logit above which a label counts as predicted
    RegressionCurve curve;
    int padding; // columns of logits after the last class, which count for nothing and get no gradient
    DetectionRules detection;
} LossAttributes;

// Sums, as F64, over the targets: a sample's one, or its pixels' or tokens'. A row of numbers or labels is
// one target, of which each value is an equal part. Only the loss and its divisor are weighted.
enum {
    SUM_SAMPLES,
    SUM_TARGETS,
    SUM_DIVISOR, // of the loss
    SUM_LOSS,
    SUM_LOG_LOSS, // plain cross-entropy, for perplexity
    SUM_CORRECT,
    SUM_TRUE_POSITIVES,
    SUM_SQUARED_ERROR,
    SUM_ABSOLUTE_ERROR,
    SUM_COUNT,
    SUM_BOX_LOSS = SUM_ABSOLUTE_ERROR, // the part of a detector's loss that is for its offsets
};

enum {
    LOSS_OUTPUTS, // [N, ..., classes] logits, or [N, values] standardised predictions
    LOSS_TARGETS, // [N, ...] I32 classes, or F32 like the outputs; negative or NaN where missing
    LOSS_SUMS,
    LOSS_CONFUSION,                // over classes, optional: I64 counts [true class, predicted class]
    LOSS_SCALING = LOSS_CONFUSION, // regression: the targets' mean and standard deviation, [2, values]
    LOSS_SCALER,                   // optional, see gradient_factor.h: its scale multiplies the gradient
    LOSS_SAMPLE_WEIGHTS,           // optional: [N]
    LOSS_CLASS_WEIGHTS,            // optional: [classes]; in binary cross-entropy, of the positives
};

// `cross_entropy_op` is the quick one: classes as I32, no weights and no focal term.
extern const OpType cross_entropy_op, weighted_cross_entropy_op, binary_cross_entropy_op, regression_op;

bool loss_infer(const Op *op, Tensor out[OP_OUTPUTS]);

static inline const LossAttributes *loss_attributes(const Op *op) {
    return (const LossAttributes *)op->attributes;
}

static inline int loss_classes(const Op *op) {
    return tensor_width(op->in[LOSS_OUTPUTS]) - loss_attributes(op)->padding;
}

// The rows of the outputs that share one sample's weight.
static inline int64_t loss_places(const Op *op) {
    return tensor_rows(op->in[LOSS_OUTPUTS]) / op->in[LOSS_OUTPUTS]->shape.dims[0];
}

// The rest is the arithmetic that every backend's kernels share.

EVERYWHERE float loss_gradient_scale(const StepValues *step, int output, const float *scaler) {
    return step->loss_weights[output] * (scaler ? scaler[SCALER_SCALE] : 1);
}

// One value's part of a loss, and its derivative.
typedef struct {
    float loss, slope;
} LossTerm;

EVERYWHERE LossTerm regression_term(RegressionCurve curve, float miss) {
    const LossTerm near = {curve.curvature * miss * miss, 2 * curve.curvature * miss},
                   far = {curve.slope * (fabsf(miss) - curve.delta / 2),
                          curve.slope * (float)((miss > 0) - (miss < 0))};
    return fabsf(miss) < curve.delta ? near : far;
}

// What turns a loss on standardised values into one in the target's own units.
EVERYWHERE float regression_unit(RegressionCurve curve, float std) {
    return curve.stays_standardised ? 1 : curve.delta > 0 ? std * std : std;
}

// -wanted * (1 - p)^focal * log p. The slope is by -log p.
EVERYWHERE LossTerm class_term(float wanted, float log_p, float focal) {
    const float doubt = focal > 0 ? -expm1f(log_p) : 1, damping = focal > 0 ? powf(doubt, focal) : 1;
    const float easing = focal > 0 && doubt > 0 ? focal * expf(log_p) * (log_p / doubt) : 0;
    const LossTerm term = {-wanted * damping * log_p, wanted * damping * (1 - easing)};
    return term;
}

EVERYWHERE LossTerm binary_term(float logit, float target, float positive_weight, float focal) {
    const float small = expf(-fabsf(logit)), rest = log1pf(small);
    const float yes = (logit > 0 ? 1 : small) / (1 + small), no = (logit > 0 ? small : 1) / (1 + small);
    LossTerm term = {positive_weight * target * (fmaxf(-logit, 0) + rest) +
                         (1 - target) * (fmaxf(logit, 0) + rest),
                     (1 - target) * yes - positive_weight * target * no};
    if (focal > 0) {
        const float doubt = yes * (1 - target) + no * target, damping = powf(doubt, focal);
        const float easing = doubt > 0 ? focal * (yes * no / doubt) * (1 - 2 * target) : 0;
        term.slope = damping * (term.slope + easing * term.loss);
        term.loss *= damping;
    }
    return term;
}
