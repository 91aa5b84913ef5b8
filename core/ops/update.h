// One optimizer step over a flat run of parameters, in place. The formulas are PyTorch's; the learning
// rate and the momentum (Adam's first beta) come from StepValues, because schedules change them.
#pragma once

#include "core/ops/op.h"

typedef enum { OPTIMIZER_SGD, OPTIMIZER_ADAM, OPTIMIZER_ADAMW, OPTIMIZER_RMSPROP } OptimizerKind;

typedef struct {
    OptimizerKind kind;
    float lr_scale, weight_decay;
    float square_rate; // how fast the mean square moves: 1 - Adam's second beta, or 1 - RMSprop's alpha
    float eps, clip_norm;
    bool nesterov;
} UpdateAttributes;

enum {
    UPDATE_PARAMETERS,
    UPDATE_GRADIENTS,
    UPDATE_FIRST_MOMENT,  // absent without momentum
    UPDATE_SECOND_MOMENT, // absent for SGD
    UPDATE_GRADIENT_NORM, // [1], of all gradients; present with clip_norm
};

extern const OpType update_op;

// out[1] = the Euclidean length of in[0].
extern const OpType length_op;

static inline float update_clip_factor(const UpdateAttributes *update, float gradient_norm) {
    float factor = update->clip_norm / (gradient_norm + 1e-6F);
    return factor > 1 ? 1 : factor;
}
