#include "core/ops/loss.h"

#include <math.h>

#include "core/ops/softmax.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    if (op->training)
        out[0] = tensor_like(op->in[LOSS_OUTPUTS]);
    return true;
}

static double gradient_scale(const Operands *data) {
    const double *scaler = data->in[LOSS_SCALER];
    return data->step->sample_weight * (scaler ? scaler[SCALER_SCALE] : 1);
}

static void cross_entropy(const Op *op, const Operands *data) {
    double smoothing = ((const LossAttributes *)op->attributes)->label_smoothing;
    double *metrics = data->in[LOSS_METRICS], *gradient = data->out[0];
    int64_t *confusion = data->in[LOSS_CONFUSION];
    const int classes = loss_classes(op), width = tensor_width(op->in[LOSS_OUTPUTS]);
    metrics[METRIC_SAMPLES] += op->in[LOSS_OUTPUTS]->shape.dims[0];
    for (int64_t row = 0; row < tensor_rows(op->in[LOSS_OUTPUTS]); row++) {
        const double *logits = (const double *)data->in[LOSS_OUTPUTS] + row * width;
        int label = ((const int32_t *)data->in[LOSS_TARGETS])[row], predicted = 0;
        if (label < 0)
            continue;
        double normaliser = log_sum_exp(logits, classes);
        for (int k = 0; k < classes; k++) {
            double wanted = (k == label) * (1 - smoothing) + smoothing / classes;
            metrics[METRIC_LOSS] += wanted * (normaliser - logits[k]);
            if (gradient)
                gradient[row * width + k] = (exp(logits[k] - normaliser) - wanted) * gradient_scale(data);
            if (logits[k] > logits[predicted])
                predicted = k;
        }
        metrics[METRIC_TARGETS] += 1;
        metrics[METRIC_LOG_LOSS] += normaliser - logits[label];
        metrics[METRIC_CORRECT] += predicted == label;
        if (confusion)
            confusion[label * classes + predicted]++;
    }
}

static void regression(const Op *op, const Operands *data) {
    bool squared = ((const LossAttributes *)op->attributes)->type == LOSS_MSE;
    const double *predictions = data->in[LOSS_OUTPUTS], *targets = data->in[LOSS_TARGETS];
    const double *scaling = data->in[LOSS_SCALING];
    double *metrics = data->in[LOSS_METRICS], *gradient = data->out[0];
    int width = tensor_width(op->in[LOSS_OUTPUTS]);
    for (int64_t i = 0; i < tensor_count(op->in[LOSS_OUTPUTS]); i++) {
        double mean = scaling[i % width], std = scaling[width + i % width];
        double miss = predictions[i] - (targets[i] - mean) / std, error = fabs(miss * std);
        metrics[METRIC_SQUARED_ERROR] += error * error / width;
        metrics[METRIC_ABSOLUTE_ERROR] += error / width;
        metrics[METRIC_LOSS] += (squared ? error * error : error) / width;
        if (gradient)
            gradient[i] = (squared ? 2 * miss : (miss > 0) - (miss < 0)) * gradient_scale(data) / width;
    }
    metrics[METRIC_SAMPLES] += (double)tensor_rows(op->in[LOSS_OUTPUTS]);
    metrics[METRIC_TARGETS] += (double)tensor_rows(op->in[LOSS_OUTPUTS]);
}

static Interval domain(const Op *op, int slot) {
    if (slot == LOSS_TARGETS && op->type == &cross_entropy_op)
        return (Interval){0, loss_classes(op)};
    return slot >= LOSS_SCALING ? (Interval){1, 2} : (Interval){0};
}

static ShortText describe(const Op *op) {
    const LossAttributes *loss = op->attributes;
    return format_short("kind %d, padded by %d%s", (int)loss->type, loss->padding,
                        loss->label_smoothing > 0 ? ", smoothed" : "");
}

#define METRICS \
    { DIMS(METRIC_COUNT), DTYPE_F64 }
#define SCALER [LOSS_SCALER] = {DIMS(SCALER_COUNT), .low = 100, .high = 200}
#define CLASSIFY(rows, classes, reach) \
    {DIMS(rows, classes), DTYPE_F32, -(reach), reach}, {DIMS(rows), DTYPE_I32, 0, classes}, METRICS

static const OpSample cross_entropy_samples[] = {
    {&(LossAttributes){0}, {CLASSIFY(2051, 2, 3)}},
    {&(LossAttributes){0}, {CLASSIFY(33, 10, 200)}},
    {&(LossAttributes){.label_smoothing = 0.2}, {CLASSIFY(21, 10, 3), SCALER}},
    {&(LossAttributes){.label_smoothing = 0.1}, {CLASSIFY(70, 1003, 9)}},
    {&(LossAttributes){0}, {CLASSIFY(900, 7, 3), {DIMS(7, 7), DTYPE_I64, 0, 9}}, .evaluating = true},
    {&(LossAttributes){0}, {CLASSIFY(900, 70, 3), {DIMS(70, 70), DTYPE_I64, 0, 9}}, .evaluating = true},
    {&(LossAttributes){.label_smoothing = 0.1},
     {{DIMS(3, 9, 11, 3)}, {DIMS(3, 9, 11), DTYPE_I32, -2, 3}, METRICS}},
    {&(LossAttributes){.label_smoothing = 0.1, .padding = 6},
     {{DIMS(37, 16)}, {DIMS(37), DTYPE_I32, -2, 10}, METRICS}},
    {&(LossAttributes){.label_smoothing = 0.1, .padding = 47},
     {{DIMS(3, 4, 4160), .low = -9, .high = 9}, {DIMS(3, 4), DTYPE_I32, -900, 4113}, METRICS, SCALER}},
    {&(LossAttributes){.padding = 3},
     {{DIMS(90, 520)}, {DIMS(90), DTYPE_I32, 0, 517}, METRICS, {DIMS(517, 517), DTYPE_I64, 0, 9}},
     .evaluating = true},
    {&(LossAttributes){0}, {{DIMS(4, 6, 50)}, {DIMS(4, 6), DTYPE_I32, -20, 50}, METRICS}},
    {&(LossAttributes){0},
     {{DIMS(2, 90, 90, 4)}, {DIMS(2, 90, 90), DTYPE_I32, -2, 4}, METRICS, {DIMS(4, 4), DTYPE_I64, 0, 9}},
     .evaluating = true},
};

#define REGRESS(rows, width)                             \
    {DIMS(rows, width)}, {DIMS(rows, width)}, METRICS, { \
        DIMS(2, width), .low = 0.5, .high = 2            \
    }

static const OpSample regression_samples[] = {
    {&(LossAttributes){LOSS_MSE}, {REGRESS(700, 1)}},
    {&(LossAttributes){LOSS_MAE}, {REGRESS(9, 21), SCALER}},
    {&(LossAttributes){LOSS_MSE}, {REGRESS(5, 3)}, .evaluating = true},
};

const OpType cross_entropy_op = {
    .name = "cross_entropy",
    .infer = infer,
    .reference = cross_entropy,
    OP_SAMPLES(cross_entropy_samples),
    .in_place = true,
    .domain = domain,
    .describe = describe,
    .rewrites = SLOT(LOSS_METRICS) | SLOT(LOSS_CONFUSION),
};

const OpType regression_op = {
    .name = "regression",
    .infer = infer,
    .reference = regression,
    OP_SAMPLES(regression_samples),
    .in_place = true,
    .domain = domain,
    .describe = describe,
    .rewrites = SLOT(LOSS_METRICS),
};
