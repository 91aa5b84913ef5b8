// One optimizer step over a flat run of parameters, in place. The formulas are PyTorch's; the learning
// rate and the momentum (Adam's first beta) come from StepValues, because schedules change them.
#pragma once

#include <math.h>

#include "core/ops/gradient_factor.h"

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
