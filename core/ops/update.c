#include "core/ops/update.h"

#include <string.h>

bool update_infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    if (dtype_is_half(op->output_dtype))
        out[0] = tensor_in_half(op->in[UPDATE_PARAMETERS], op->output_dtype);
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
    const int64_t count = tensor_count(op->in[UPDATE_PARAMETERS]);
    for (int64_t i = 0; !(factor && *factor < 0) && i < count; i++) {
        double gradient = gradients[i] * (factor ? *factor : 1);
        if (update->kind == OPTIMIZER_ADAMW)
            parameters[i] *= 1 - rate * update->weight_decay;
        else
            gradient += update->weight_decay * parameters[i];
        parameters[i] -= rate * direction(update, data, i, gradient);
    }
    if (data->out[0])
        memcpy(data->out[0], parameters, (size_t)count * sizeof *parameters);
}

Interval update_domain(const Op *op, int slot) {
    (void)op;
    return slot == UPDATE_SECOND_MOMENT || slot == UPDATE_FACTOR ? (Interval){0.1, 1} : (Interval){0};
}

static ShortText describe_update(const Op *op) {
    const UpdateAttributes *update = op->attributes;
    return format_short("kind %d%s", (int)update->kind, update->nesterov ? ", nesterov" : "");
}

#define HALVES(count) \
    { DIMS(count), DTYPE_BF16 }
#define SQUARES(count) \
    { DIMS(count), .low = 0.01, .high = 1 }
#define FACTOR(from, to) [UPDATE_FACTOR] = {DIMS(1), .low = (from), .high = (to)}

static const OpSample update_samples[] = {
    {&(UpdateAttributes){OPTIMIZER_SGD, 1}, {{DIMS(37)}, {DIMS(37)}}},
    {&(UpdateAttributes){OPTIMIZER_SGD, 2, 0.05F}, {{DIMS(37)}, HALVES(37), {DIMS(37)}}},
    {&(UpdateAttributes){OPTIMIZER_SGD, 1, .nesterov = true},
     {{DIMS(99)}, {DIMS(99)}, {DIMS(99)}, FACTOR(0.3, 0.6)}},
    {&(UpdateAttributes){OPTIMIZER_SGD, 1}, {{DIMS(99)}, {DIMS(99)}, {DIMS(99)}, FACTOR(-1, -0.9)}},
    {&(UpdateAttributes){OPTIMIZER_ADAM, 1, 0.05F, 1e-3F, 1e-8F},
     {{DIMS(150001)}, {DIMS(150001)}, {DIMS(150001)}, SQUARES(150001), FACTOR(0.3, 0.6)}},
    {&(UpdateAttributes){OPTIMIZER_ADAMW, 0.5F, 0.5F, 0.05F, 0.01F},
     {{DIMS(70)}, HALVES(70), {DIMS(70)}, SQUARES(70)}},
    {&(UpdateAttributes){OPTIMIZER_RMSPROP, 1, 0.1F, 0.01F, 1e-8F},
     {{DIMS(70)}, {DIMS(70)}, [UPDATE_SECOND_MOMENT] = SQUARES(70)}},
    {&(UpdateAttributes){OPTIMIZER_RMSPROP, 1, 0, 0.1F, 0.01F},
     {{DIMS(70)}, {DIMS(70)}, {DIMS(70)}, SQUARES(70)}},
};

const OpType update_op = {
    .name = "update",
    .infer = update_infer,
    .reference = update_parameters,
    OP_SAMPLES(update_samples),
    .only_f32 = true,
    .domain = update_domain,
    .describe = describe_update,
    .rewrites = SLOT(UPDATE_PARAMETERS) | SLOT(UPDATE_FIRST_MOMENT) | SLOT(UPDATE_SECOND_MOMENT),
};

static bool infer_factor(const Op *op, Tensor out[OP_OUTPUTS]) {
    (void)op;
    out[0].shape = (Shape)DIMS(1);
    return true;
}

static double sum_squares(const Op *op, const Operands *data, int slot) {
    const double *values = data->in[slot];
    double sum = 0;
    for (int64_t i = 0; values && i < tensor_count(op->in[slot]); i++)
        sum += values[i] * values[i];
    return sum;
}

static Interval factor_domain(const Op *op, int slot) {
    (void)op;
    return slot == FACTOR_SCALER ? (Interval){1, 2} : (Interval){0};
}

static void find_factor(const Op *op, const Operands *data) {
    double sum = sum_squares(op, data, FACTOR_GRADIENTS) + sum_squares(op, data, FACTOR_HALF_GRADIENTS);
    double *scaler = data->in[FACTOR_SCALER];
    float state[SCALER_COUNT] = {0};
    for (int i = 0; scaler && i < SCALER_COUNT; i++)
        state[i] = (float)scaler[i];
    *(double *)data->out[0] =
        gradient_factor(*(const GradientFactorAttributes *)op->attributes, sum, scaler ? state : NULL);
    for (int i = 0; scaler && i < SCALER_COUNT; i++)
        scaler[i] = state[i];
}

static const OpSample factor_samples[] = {
    {&(GradientFactorAttributes){9}, {{DIMS(5)}}},
    {&(GradientFactorAttributes){.only_length = true}, {{DIMS(777)}}},
    {&(GradientFactorAttributes){0.5F}, {{DIMS(300007)}}},
    {&(GradientFactorAttributes){0.1F}, {{DIMS(4001)}, {DIMS(SCALER_COUNT), .low = 8, .high = 16}}},
    {&(GradientFactorAttributes){0.1F}, {{DIMS(9001)}, [FACTOR_HALF_GRADIENTS] = HALVES(7003)}},
    {&(GradientFactorAttributes){0}, {{DIMS(70)}, {DIMS(SCALER_COUNT), .low = 2000, .high = 2001}}},
};

const OpType gradient_factor_op = {
    .name = "gradient_factor",
    .infer = infer_factor,
    .reference = find_factor,
    OP_SAMPLES(factor_samples),
    .only_f32 = true,
    .domain = factor_domain,
    .rewrites = SLOT(FACTOR_SCALER),
};
