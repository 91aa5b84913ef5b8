#include "core/ops/update.h"

#include <math.h>

static bool infer_nothing(const Op *op, Tensor out[OP_OUTPUTS]) {
    (void)op, (void)out;
    return true;
}

// The direction to step against for parameter `i`, whose moments it updates.
static double direction(const UpdateAttributes *update, const Operands *data, int64_t i, double gradient) {
    const StepValues *step = data->step;
    double *first = data->in[UPDATE_FIRST_MOMENT], *second = data->in[UPDATE_SECOND_MOMENT];
    if (second)
        second[i] += update->square_rate * (gradient * gradient - second[i]);
    if (first && second && update->kind != OPTIMIZER_RMSPROP) {
        first[i] += (1.0 - step->momentum) * (gradient - first[i]);
        return first[i] / step->first_correction / (sqrt(second[i] / step->second_correction) + update->eps);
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
    const double *gradients = data->in[UPDATE_GRADIENTS], *norm = data->in[UPDATE_GRADIENT_NORM];
    double *parameters = data->in[UPDATE_PARAMETERS],
           rate = (double)data->step->learning_rate * update->lr_scale;
    for (int64_t i = 0; i < tensor_count(op->in[UPDATE_PARAMETERS]); i++) {
        double gradient = gradients[i] * (norm ? update_clip_factor(update, (float)*norm) : 1);
        if (update->kind == OPTIMIZER_ADAMW)
            parameters[i] *= 1 - rate * update->weight_decay;
        else
            gradient += update->weight_decay * parameters[i];
        parameters[i] -= rate * direction(update, data, i, gradient);
    }
}

#define SQUARES(count) \
    { DIMS(count), .low = 0.01, .high = 1 }
#define NORM \
    { DIMS(1), .low = 2, .high = 3 }

static const OpSample update_samples[] = {
    {&(UpdateAttributes){OPTIMIZER_SGD, 1}, {{DIMS(37)}, {DIMS(37)}}},
    {&(UpdateAttributes){OPTIMIZER_SGD, 2, 0.05F}, {{DIMS(37)}, {DIMS(37)}, {DIMS(37)}}},
    {&(UpdateAttributes){OPTIMIZER_SGD, 1, .clip_norm = 9, .nesterov = true},
     {{DIMS(99)}, {DIMS(99)}, {DIMS(99)}, [UPDATE_GRADIENT_NORM] = NORM}},
    {&(UpdateAttributes){OPTIMIZER_ADAM, 1, 0.05F, 1e-3F, 1e-8F, 0.5F},
     {{DIMS(150001)}, {DIMS(150001)}, {DIMS(150001)}, SQUARES(150001), NORM}},
    {&(UpdateAttributes){OPTIMIZER_ADAMW, 0.5F, 0.5F, 0.05F, 0.01F},
     {{DIMS(70)}, {DIMS(70)}, {DIMS(70)}, SQUARES(70)}},
    {&(UpdateAttributes){OPTIMIZER_RMSPROP, 1, 0.1F, 0.01F, 1e-8F},
     {{DIMS(70)}, {DIMS(70)}, [UPDATE_SECOND_MOMENT] = SQUARES(70)}},
    {&(UpdateAttributes){OPTIMIZER_RMSPROP, 1, 0, 0.1F, 0.01F},
     {{DIMS(70)}, {DIMS(70)}, {DIMS(70)}, SQUARES(70)}},
};

const OpType update_op = {
    .name = "update",
    .infer = infer_nothing,
    .reference = update_parameters,
    OP_SAMPLES(update_samples),
};

static bool infer_length(const Op *op, Tensor out[OP_OUTPUTS]) {
    (void)op;
    out[0].shape = (Shape)DIMS(1);
    return true;
}

static void length(const Op *op, const Operands *data) {
    const double *values = data->in[0];
    double sum = 0;
    for (int64_t i = 0; i < tensor_count(op->in[0]); i++)
        sum += values[i] * values[i];
    *(double *)data->out[0] = sqrt(sum);
}

static const OpSample length_samples[] = {{.in = {{DIMS(5)}}}, {.in = {{DIMS(300007)}}}};

const OpType length_op = {
    .name = "length", .infer = infer_length, .reference = length, OP_SAMPLES(length_samples)};
