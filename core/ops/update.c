#include "core/ops/update.h"

// The direction to step against for parameter `i`, whose moments it updates.
static double direction(const UpdateAttributes *update, const Operands *data, int64_t i, double gradient) {
    const StepValues *step = data->step;
    double *first = data->in[UPDATE_FIRST_MOMENT], *second = data->in[UPDATE_SECOND_MOMENT];
    if (second)
        second[i] += update->square_rate * (gradient * gradient - second[i]);
    if (first && second && update->kind != OPTIMIZER_RMSPROP) {
        first[i] += (1.0 - step->momentum) * (gradient - first[i]);
        return first[i] / step->first_correction[update->thawed_late] /
               (sqrt(second[i] / step->second_correction[update->thawed_late]) + update->eps);
    }
    if (second)
        gradient /= sqrt(second[i]) + update->eps;
    if (!first)
        return gradient;
    first[i] = step->momentum * first[i] + gradient;
    return update->nesterov ? gradient + step->momentum * first[i] : first[i];
}

static void update_parameters(const Op *op, const Operands *data) {
    const UpdateAttributes *update = op->attributes;
    const double *gradients = data->in[UPDATE_GRADIENTS], *factor = data->in[UPDATE_FACTOR];
    double *parameters = data->in[UPDATE_PARAMETERS],
           rate = (double)data->step->learning_rate * update->lr_scale;
    if (factor && *factor < 0)
        return;
    for (int64_t i = 0; i < tensor_count(op->in[UPDATE_PARAMETERS]); i++) {
        double gradient = gradients[i] * (factor ? *factor : 1);
        if (update->kind == OPTIMIZER_ADAMW)
            parameters[i] *= 1 - rate * update->weight_decay;
        else
            gradient += update->weight_decay * parameters[i];
        parameters[i] -= rate * direction(update, data, i, gradient);
    }
}

#define SQUARES(count) \
    { DIMS(count), .low = 0.01, .high = 1 }
#define FACTOR(from, to) [UPDATE_FACTOR] = {DIMS(1), .low = (from), .high = (to)}

static const OpSample update_samples[] = {
    {&(UpdateAttributes){OPTIMIZER_SGD, 1}, {{DIMS(37)}, {DIMS(37)}}},
    {&(UpdateAttributes){OPTIMIZER_SGD, 2, 0.05F}, {{DIMS(37)}, {DIMS(37)}, {DIMS(37)}}},
    {&(UpdateAttributes){OPTIMIZER_SGD, 1, .nesterov = true},
     {{DIMS(99)}, {DIMS(99)}, {DIMS(99)}, FACTOR(0.3, 0.6)}},
    {&(UpdateAttributes){OPTIMIZER_SGD, 1}, {{DIMS(99)}, {DIMS(99)}, {DIMS(99)}, FACTOR(-1, -0.9)}},
    {&(UpdateAttributes){OPTIMIZER_ADAM, 1, 0.05F, 1e-3F, 1e-8F},
     {{DIMS(150001)}, {DIMS(150001)}, {DIMS(150001)}, SQUARES(150001), FACTOR(0.3, 0.6)}},
    {&(UpdateAttributes){OPTIMIZER_ADAMW, 0.5F, 0.5F, 0.05F, 0.01F},
     {{DIMS(70)}, {DIMS(70)}, {DIMS(70)}, SQUARES(70)}},
    {&(UpdateAttributes){OPTIMIZER_RMSPROP, 1, 0.1F, 0.01F, 1e-8F},
     {{DIMS(70)}, {DIMS(70)}, [UPDATE_SECOND_MOMENT] = SQUARES(70)}},
    {&(UpdateAttributes){OPTIMIZER_RMSPROP, 1, 0, 0.1F, 0.01F},
     {{DIMS(70)}, {DIMS(70)}, {DIMS(70)}, SQUARES(70)}},
};

const OpType update_op = {
    .name = "update",
    .infer = infer_no_outputs,
    .reference = update_parameters,
    OP_SAMPLES(update_samples),
    .only_f32 = true,
};

static bool infer_factor(const Op *op, Tensor out[OP_OUTPUTS]) {
    (void)op;
    out[0].shape = (Shape)DIMS(1);
    return true;
}

static void find_factor(const Op *op, const Operands *data) {
    const double *gradients = data->in[FACTOR_GRADIENTS];
    double sum = 0, *scaler = data->in[FACTOR_SCALER];
    float state[SCALER_COUNT] = {0};
    for (int64_t i = 0; i < tensor_count(op->in[FACTOR_GRADIENTS]); i++)
        sum += gradients[i] * gradients[i];
    for (int i = 0; scaler && i < SCALER_COUNT; i++)
        state[i] = (float)scaler[i];
    *(double *)data->out[0] =
        gradient_factor(*(const GradientFactorAttributes *)op->attributes, sum, scaler ? state : NULL);
    for (int i = 0; scaler && i < SCALER_COUNT; i++)
        scaler[i] = state[i];
}

static const OpSample factor_samples[] = {
    {&(GradientFactorAttributes){9}, {{DIMS(5)}}},
    {&(GradientFactorAttributes){0.5F}, {{DIMS(300007)}}},
    {&(GradientFactorAttributes){0.1F}, {{DIMS(4001)}, {DIMS(SCALER_COUNT), .low = 8, .high = 16}}},
    {&(GradientFactorAttributes){0}, {{DIMS(70)}, {DIMS(SCALER_COUNT), .low = 2000, .high = 2001}}},
};

const OpType gradient_factor_op = {
    .name = "gradient_factor",
    .infer = infer_factor,
    .reference = find_factor,
    OP_SAMPLES(factor_samples),
    .only_f32 = true,
};
