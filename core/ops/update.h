// One optimizer step over a flat run of parameters, in place. The formulas are PyTorch's; the learning
// rate and the momentum (Adam's first beta) come from StepValues, because schedules change them.
#pragma once

#include <math.h>

#include "core/ops/op.h"

typedef enum {
    OPTIMIZER_SGD,
    OPTIMIZER_ADAM,
    OPTIMIZER_ADAMW,
    OPTIMIZER_RMSPROP,
    OPTIMIZER_MUON
} OptimizerKind;

EVERYWHERE bool optimizer_is_adam(OptimizerKind kind) {
    return kind == OPTIMIZER_ADAM || kind == OPTIMIZER_ADAMW;
}

typedef struct {
    OptimizerKind kind; // not Muon, which has an op of its own
    float lr_scale, weight_decay;
    float square_rate; // how fast the mean square moves: 1 - Adam's second beta, or 1 - RMSprop's alpha
    float eps;
    bool nesterov;
    bool thawed_late; // so it has had fewer updates
} UpdateAttributes;

enum {
    UPDATE_PARAMETERS,
    UPDATE_GRADIENTS,     // F32, or the activations' 16 bits
    UPDATE_FIRST_MOMENT,  // absent without momentum
    UPDATE_SECOND_MOMENT, // absent for SGD
    UPDATE_FACTOR,        // optional, from gradient_factor_op
};

// Where the activations have 16 bits, out[0] is the new parameters in that type.
extern const OpType update_op;

// For other ops with these slots.
bool update_infer(const Op *op, Tensor out[OP_OUTPUTS]);
Interval update_domain(const Op *op, int slot);

// fp16 gradients would underflow, so the loss is scaled up. The scale halves when a gradient overflows,
// and doubles after enough steps in a row without that. A scaler is F32[SCALER_COUNT], in device memory.
enum { SCALER_SCALE, SCALER_GOOD_STEPS, SCALER_COUNT };
enum { FIRST_LOSS_SCALE = 1 << 16, STEPS_TO_GROW_SCALE = 2000, SKIP_UPDATE = -1 };

typedef struct {
    float clip_norm;  // 0 for none
    bool only_length; // the result is the gradients' length, for a second such op to join with other ranks'
} GradientFactorAttributes;

// out[1] = what to multiply the gradients by to undo the loss scale and to clip them, or SKIP_UPDATE.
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
        scaler[SCALER_SCALE] = (float)fmin(fmax(grows    ? 2 * scale
                                                : finite ? scale
                                                         : scale / 2,
                                                0x1p-24),
                                           0x1p40);
        scaler[SCALER_GOOD_STEPS] = finite && !grows ? scaler[SCALER_GOOD_STEPS] + 1 : 0;
    }
    if (!finite) // without a scaler this is divergence, which must show
        return scaler ? (float)SKIP_UPDATE : NAN;
    return (float)((attributes.clip_norm > 0 ? fmin(attributes.clip_norm / (length + 1e-6), 1.0) : 1) /
                   scale);
}

// The part of an update that is the same for every parameter.
typedef struct {
    bool adam;
    float gradient_factor, pull, shrink; // pull: decay through the gradient; shrink: AdamW's
    float step_size, root_scale;
} UpdateConstants;

EVERYWHERE UpdateConstants update_constants(const UpdateAttributes *update, const StepValues *step,
                                            const float *factor) {
    bool decoupled = update->kind == OPTIMIZER_ADAMW, adam = optimizer_is_adam(update->kind);
    float rate = step->learning_rate * update->lr_scale;
    UpdateConstants constants = {adam,
                                 factor ? *factor : 1,
                                 decoupled ? 0 : update->weight_decay,
                                 decoupled ? 1 - rate * update->weight_decay : 1,
                                 adam ? rate / step->first_correction[update->thawed_late] : rate,
                                 adam ? 1 / sqrtf(step->second_correction[update->thawed_late]) : 1};
    return constants;
}
