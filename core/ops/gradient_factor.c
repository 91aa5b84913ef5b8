#include "core/ops/gradient_factor.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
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

static Interval domain(const Op *op, int slot) {
    (void)op;
    return slot == FACTOR_SCALER ? (Interval){1, 2} : (Interval){0};
}

static void reference(const Op *op, const Operands *data) {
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

static const OpSample samples[] = {
    {&(GradientFactorAttributes){9}, {{DIMS(5)}}},
    {&(GradientFactorAttributes){.only_length = true}, {{DIMS(777)}}},
    {&(GradientFactorAttributes){0.5F}, {{DIMS(300007)}}},
    {&(GradientFactorAttributes){0.1F}, {{DIMS(4001)}, {DIMS(SCALER_COUNT), .low = 8, .high = 16}}},
    {&(GradientFactorAttributes){0.1F}, {{DIMS(9001)}, [FACTOR_HALF_GRADIENTS] = {DIMS(7003), DTYPE_BF16}}},
    {&(GradientFactorAttributes){0}, {{DIMS(70)}, {DIMS(SCALER_COUNT), .low = 2000, .high = 2001}}},
};

const OpType gradient_factor_op = {
    .name = "gradient_factor",
    .infer = infer,
    .reference = reference,
    OP_SAMPLES(samples),
    .only_f32 = true,
    .domain = domain,
    .rewrites = SLOT(FACTOR_SCALER),
};
