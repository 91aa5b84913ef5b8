#include "core/ops/loss.h"

#include "core/ops/softmax.h"

bool loss_infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    if (op->training)
        out[0] = tensor_like(op->in[LOSS_OUTPUTS]);
    return true;
}

static double optional(const Operands *data, int slot, int64_t index) {
    return data->in[slot] ? ((const double *)data->in[slot])[index] : 1;
}

static double gradient_scale(const Op *op, const Operands *data) {
    return data->step->loss_weights[loss_attributes(op)->output] * optional(data, LOSS_SCALER, SCALER_SCALE);
}

static int argmax(const double *values, int count) {
    int best = 0;
    for (int k = 1; k < count; k++)
        best = values[k] > values[best] ? k : best;
    return best;
}

// As in PyTorch, class weights enter the divisor only where the targets are classes.
static void cross_entropy_row(const Op *op, const Operands *data, int64_t row) {
    const double smoothing = loss_attributes(op)->label_smoothing, focal = loss_attributes(op)->focal;
    const int classes = loss_classes(op), width = tensor_width(op->in[LOSS_OUTPUTS]);
    const bool is_soft = op->in[LOSS_TARGETS]->dtype != DTYPE_I32;
    const double *logits = (const double *)data->in[LOSS_OUTPUTS] + row * width,
                 *soft = is_soft ? (const double *)data->in[LOSS_TARGETS] + row * width : NULL;
    const int label = is_soft ? argmax(soft, classes) : ((const int32_t *)data->in[LOSS_TARGETS])[row],
              predicted = argmax(logits, classes);
    if (label < 0)
        return;
    double *sums = data->in[LOSS_SUMS],
           *gradient = data->out[0] ? (double *)data->out[0] + row * width : NULL;
    const double normaliser = log_sum_exp(logits, classes),
                 weight = optional(data, LOSS_SAMPLE_WEIGHTS, row / loss_places(op));
    double slope_sum = 0;
    for (int k = 0; k < classes; k++) {
        const double target = soft ? soft[k] : k == label, log_p = logits[k] - normaliser,
                     doubt = -expm1(log_p);
        const double wanted = weight * optional(data, LOSS_CLASS_WEIGHTS, k) *
                              (target * (1 - smoothing) + smoothing / classes) * pow(doubt, focal);
        const double slope = wanted * (focal > 0 && doubt > 0 ? 1 - focal * exp(log_p) * log_p / doubt : 1);
        sums[SUM_LOSS] -= wanted * log_p;
        sums[SUM_LOG_LOSS] -= target * log_p;
        slope_sum += slope;
        if (gradient)
            gradient[k] = -slope;
    }
    for (int k = 0; gradient && k < classes; k++)
        gradient[k] = (gradient[k] + exp(logits[k] - normaliser) * slope_sum) * gradient_scale(op, data);
    sums[SUM_TARGETS] += 1;
    sums[SUM_DIVISOR] += weight * (soft ? 1 : optional(data, LOSS_CLASS_WEIGHTS, label));
    sums[SUM_CORRECT] += predicted == label;
    if (data->in[LOSS_CONFUSION])
        ((int64_t *)data->in[LOSS_CONFUSION])[label * classes + predicted]++;
}

static void cross_entropy(const Op *op, const Operands *data) {
    ((double *)data->in[LOSS_SUMS])[SUM_SAMPLES] += op->in[LOSS_OUTPUTS]->shape.dims[0];
    for (int64_t row = 0; row < tensor_rows(op->in[LOSS_OUTPUTS]); row++)
        cross_entropy_row(op, data, row);
}

// One output beside its target. `part` is its share of a row.
typedef struct {
    double output, target, part;
    int column;
} Pair;

// These two add to the sums that are not weighted, and return the loss and its slope.
static double regression_loss(const Op *op, const Operands *data, Pair pair, double *slope) {
    const RegressionCurve curve = loss_attributes(op)->curve;
    const double *scaling = data->in[LOSS_SCALING], std = scaling[tensor_width(op->in[0]) + pair.column];
    const double miss = pair.output - (pair.target - scaling[pair.column]) / std;
    double *sums = data->in[LOSS_SUMS];
    sums[SUM_SQUARED_ERROR] += pow(miss * std, 2) * pair.part;
    sums[SUM_ABSOLUTE_ERROR] += fabs(miss * std) * pair.part;
    const bool is_near = fabs(miss) < curve.delta;
    *slope = is_near ? 2 * curve.curvature * miss : (double)curve.slope * ((miss > 0) - (miss < 0));
    return (is_near ? curve.curvature * miss * miss : curve.slope * (fabs(miss) - curve.delta / 2)) *
           (curve.stays_standardised ? 1
            : curve.delta > 0        ? std * std
                                     : std);
}

static double binary_loss(const Op *op, const Operands *data, Pair pair, double *slope) {
    const double focal = loss_attributes(op)->focal, yes = 1 / (1 + exp(-pair.output)),
                 no = 1 / (1 + exp(pair.output));
    const double positive = optional(data, LOSS_CLASS_WEIGHTS, pair.column) * pair.target,
                 negative = 1 - pair.target, doubt = yes * negative + no * pair.target;
    const double plain = -positive * log(yes) - negative * log(no);
    const bool predicted = pair.output > loss_attributes(op)->threshold, actual = pair.target > 0.5;
    double *sums = data->in[LOSS_SUMS];
    sums[SUM_CORRECT] += (predicted == actual) * pair.part;
    sums[SUM_TRUE_POSITIVES] += (predicted && actual) * pair.part;
    *slope = pow(doubt, focal) * (negative * yes - positive * no) +
             (focal > 0 ? focal * pow(doubt, focal - 1) * yes * no * (1 - 2 * pair.target) * plain : 0);
    return pow(doubt, focal) * plain;
}

static void each_value(const Op *op, const Operands *data) {
    const double *outputs = data->in[LOSS_OUTPUTS], *targets = data->in[LOSS_TARGETS];
    double *sums = data->in[LOSS_SUMS], *gradient = data->out[0];
    const int width = tensor_width(op->in[LOSS_OUTPUTS]);
    sums[SUM_SAMPLES] += op->in[LOSS_OUTPUTS]->shape.dims[0];
    for (int64_t i = 0; i < tensor_count(op->in[LOSS_OUTPUTS]); i++) {
        if (isnan(targets[i]))
            continue;
        const Pair pair = {outputs[i], targets[i], 1.0 / width, (int)(i % width)};
        const double weight = optional(data, LOSS_SAMPLE_WEIGHTS, i / width) * pair.part;
        double slope = 0;
        sums[SUM_LOSS] +=
            weight * (op->type == &regression_op ? regression_loss : binary_loss)(op, data, pair, &slope);
        sums[SUM_TARGETS] += pair.part;
        sums[SUM_DIVISOR] += weight;
        if (gradient)
            gradient[i] = slope * weight * gradient_scale(op, data);
    }
}

static Interval domain(const Op *op, int slot) {
    if (slot == LOSS_TARGETS && op->type != &regression_op)
        return (Interval){0, op->in[slot]->dtype == DTYPE_I32 ? loss_classes(op) : 1};
    return slot >= LOSS_SCALING ? (Interval){1, 2} : (Interval){0};
}

static ShortText describe(const Op *op) {
    const LossAttributes *loss = op->attributes;
    return format_short("padded by %d%s%s", loss->padding, loss->label_smoothing > 0 ? ", smoothed" : "",
                        loss->focal > 0 ? ", focal" : "");
}

#define SUMS \
    { DIMS(SUM_COUNT), DTYPE_F64 }
#define SCALER [LOSS_SCALER] = {DIMS(SCALER_COUNT), .low = 100, .high = 200}
#define CLASSIFY(rows, classes, reach) \
    {DIMS(rows, classes), DTYPE_F32, -(reach), reach}, {DIMS(rows), DTYPE_I32, 0, classes}, SUMS

static const OpSample cross_entropy_samples[] = {
    {&(LossAttributes){0}, {CLASSIFY(2051, 2, 3)}},
    {&(LossAttributes){0}, {CLASSIFY(33, 10, 200)}},
    {&(LossAttributes){.label_smoothing = 0.2}, {CLASSIFY(21, 10, 3), SCALER}},
    {&(LossAttributes){.label_smoothing = 0.1}, {CLASSIFY(70, 1003, 9)}},
    {&(LossAttributes){0}, {CLASSIFY(900, 7, 3), {DIMS(7, 7), DTYPE_I64, 0, 9}}, .evaluating = true},
    {&(LossAttributes){0}, {CLASSIFY(900, 70, 3), {DIMS(70, 70), DTYPE_I64, 0, 9}}, .evaluating = true},
    {&(LossAttributes){.label_smoothing = 0.1},
     {{DIMS(3, 9, 11, 3)}, {DIMS(3, 9, 11), DTYPE_I32, -2, 3}, SUMS}},
    {&(LossAttributes){.label_smoothing = 0.1, .padding = 6},
     {{DIMS(37, 16)}, {DIMS(37), DTYPE_I32, -2, 10}, SUMS}},
    {&(LossAttributes){.label_smoothing = 0.1, .padding = 47},
     {{DIMS(3, 4, 4160), .low = -9, .high = 9}, {DIMS(3, 4), DTYPE_I32, -900, 4113}, SUMS, SCALER}},
    {&(LossAttributes){.padding = 3},
     {{DIMS(90, 520)}, {DIMS(90), DTYPE_I32, 0, 517}, SUMS, {DIMS(517, 517), DTYPE_I64, 0, 9}},
     .evaluating = true},
    {&(LossAttributes){0}, {{DIMS(4, 6, 50)}, {DIMS(4, 6), DTYPE_I32, -20, 50}, SUMS}},
    {&(LossAttributes){0},
     {{DIMS(2, 90, 90, 4)}, {DIMS(2, 90, 90), DTYPE_I32, -2, 4}, SUMS, {DIMS(4, 4), DTYPE_I64, 0, 9}},
     .evaluating = true},
};

#define SAMPLE_WEIGHTS(rows) [LOSS_SAMPLE_WEIGHTS] = {DIMS(rows), .high = 3}
#define CLASS_WEIGHTS(classes) [LOSS_CLASS_WEIGHTS] = {DIMS(classes), .low = 0.2, .high = 4}
#define FRACTIONS(rows, width, reach) \
    {DIMS(rows, width), DTYPE_F32, -(reach), reach}, {DIMS(rows, width), .high = 1}, SUMS

static const OpSample weighted_samples[] = {
    {&(LossAttributes){0}, {FRACTIONS(300, 7, 3)}},
    {&(LossAttributes){.output = 1, .label_smoothing = 0.1, .focal = 2},
     {FRACTIONS(21, 70, 4), SCALER, SAMPLE_WEIGHTS(21), CLASS_WEIGHTS(70)}},
    {&(LossAttributes){.focal = 0.5F}, {CLASSIFY(2051, 3, 40), CLASS_WEIGHTS(3)}},
    {&(LossAttributes){.label_smoothing = 0.2},
     {{DIMS(3, 9, 11, 4)}, {DIMS(3, 9, 11), DTYPE_I32, -2, 4}, SUMS, SAMPLE_WEIGHTS(3), CLASS_WEIGHTS(4)}},
    {&(LossAttributes){0}, {FRACTIONS(90, 5, 3), {DIMS(5, 5), DTYPE_I64, 0, 9}}, .evaluating = true},
};

static const OpSample binary_samples[] = {
    {&(LossAttributes){0}, {FRACTIONS(700, 1, 30)}},
    {&(LossAttributes){.output = 1, .focal = 2, .threshold = -0.4F},
     {FRACTIONS(9, 21, 4), SCALER, SAMPLE_WEIGHTS(9), CLASS_WEIGHTS(21)},
     .has_holes = true},
    {&(LossAttributes){.focal = 0.5F}, {FRACTIONS(50, 3, 30)}, .evaluating = true},
};

#define REGRESS(rows, width)                          \
    {DIMS(rows, width)}, {DIMS(rows, width)}, SUMS, { \
        DIMS(2, width), .low = 0.5, .high = 2         \
    }

static const OpSample regression_samples[] = {
    {&(LossAttributes){.curve = {.delta = INFINITY, .curvature = 1}}, {REGRESS(700, 1)}},
    {&(LossAttributes){.curve = {.slope = 1}}, {REGRESS(9, 21), SCALER}},
    {&(LossAttributes){
         .output = 1, .curve = {.delta = 1.5F, .curvature = 0.5F, .slope = 1.5F, .stays_standardised = true}},
     {REGRESS(400, 5), SAMPLE_WEIGHTS(400)},
     .has_holes = true},
    {&(LossAttributes){.curve = {.delta = INFINITY, .curvature = 1}}, {REGRESS(5, 3)}, .evaluating = true},
};

#define LOSS_OP .infer = loss_infer, .domain = domain, .describe = describe, .in_place = true, .is_loss = true

const OpType cross_entropy_op = {
    .name = "cross_entropy",
    .reference = cross_entropy,
    OP_SAMPLES(cross_entropy_samples),
    .rewrites = SLOT(LOSS_SUMS) | SLOT(LOSS_CONFUSION),
    LOSS_OP,
};

const OpType weighted_cross_entropy_op = {
    .name = "weighted_cross_entropy",
    .reference = cross_entropy,
    OP_SAMPLES(weighted_samples),
    .rewrites = SLOT(LOSS_SUMS) | SLOT(LOSS_CONFUSION),
    LOSS_OP,
};

const OpType binary_cross_entropy_op = {
    .name = "binary_cross_entropy",
    .reference = each_value,
    OP_SAMPLES(binary_samples),
    .rewrites = SLOT(LOSS_SUMS),
    LOSS_OP,
};

const OpType regression_op = {
    .name = "regression",
    .reference = each_value,
    OP_SAMPLES(regression_samples),
    .rewrites = SLOT(LOSS_SUMS),
    LOSS_OP,
};
