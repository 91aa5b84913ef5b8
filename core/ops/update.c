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

static void reference(const Op *op, const Operands *data) {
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

static ShortText describe(const Op *op) {
    const UpdateAttributes *update = op->attributes;
    return format_short("kind %d%s", (int)update->kind, update->nesterov ? ", nesterov" : "");
}

#define HALVES(count) \
    { DIMS(count), DTYPE_BF16 }
#define SQUARES(count) \
    { DIMS(count), .low = 0.01, .high = 1 }
#define FACTOR(from, to) [UPDATE_FACTOR] = {DIMS(1), .low = (from), .high = (to)}

static const OpSample samples[] = {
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
    .reference = reference,
    OP_SAMPLES(samples),
    .only_f32 = true,
    .domain = update_domain,
    .describe = describe,
    .rewrites = SLOT(UPDATE_PARAMETERS) | SLOT(UPDATE_FIRST_MOMENT) | SLOT(UPDATE_SECOND_MOMENT),
};
