// What the kernels that compute a loss share: its operands, and the meaning of its totals.
//
//                first   second            third     fourth            fifth
//     CLASSES    loss    number right      targets   plain loss        divisor
//     LABELS     loss    number right      targets   true positives    divisor
//     NUMBERS    loss    absolute error    targets   squared error     divisor
#pragma once

#include "kernels/cuda/totals.cuh"

struct Loss {
    enum Kind { CLASSES, LABELS, NUMBERS };

    const void *outputs, *targets;
    void *gradient; // may be null, like the scaler, the weights and the confusion
    double *sums;
    const StepValues *step;
    const float *scaler, *sample_weights, *class_weights;
    const float *scaling; // NUMBERS: [2, width]
    unsigned long long *confusion;
    unsigned samples, rows, width, classes;
    Kind kind;
    int output;
    float smoothing, focal, threshold;
    RegressionCurve curve;

    // A logit that lies `below` the largest adds to the totals of a cross-entropy without weights. This
    // returns its gradient before the scale.
    DEVICE float add_logit(Totals<float> &totals, unsigned k, int label, float below,
                           float probability) const {
        if (label < 0 || k >= classes)
            return 0;
        const float wanted = (int(k) == label ? 1 - smoothing : 0) + smoothing / float(classes);
        totals.first += wanted * below;
        totals.fourth += int(k) == label ? below : 0;
        return probability - wanted;
    }

    DEVICE void count_row(Totals<float> &totals, int label, int predicted, float divisor) const {
        totals.second += predicted == label ? 1 : 0;
        totals.third += 1;
        totals.fifth += divisor;
        if (confusion) // whole numbers add up the same in any order
            atomicAdd(&confusion[unsigned(label) * classes + unsigned(predicted)], 1ULL);
    }

    // Once for each row that add_logit saw, with the sum of its exponentials.
    DEVICE void add_row(Totals<float> &totals, int label, int predicted, float exp_sum) const {
        if (label < 0)
            return;
        totals.first += logf(exp_sum);
        totals.fourth += logf(exp_sum);
        count_row(totals, label, predicted, 1);
    }

    // One output of LABELS or NUMBERS. It returns the gradient.
    DEVICE float add_value(Totals<float> &totals, unsigned at, float value) const {
        const float target = static_cast<const float *>(targets)[at], weight = sample_weight(at / width);
        if (target != target)
            return 0;
        LossTerm term;
        if (kind == NUMBERS) {
            const float std = scaling[width + at % width],
                        miss = value - (target - scaling[at % width]) / std;
            term = regression_term(curve, miss);
            term.loss *= regression_unit(curve, std);
            totals.second += fabsf(miss * std);
            totals.fourth += (miss * std) * (miss * std);
        } else {
            const bool predicted = value > threshold, actual = target > 0.5F;
            term = binary_term(value, target, class_weight(at % width), focal);
            totals.second += predicted == actual ? 1 : 0;
            totals.fourth += predicted && actual ? 1 : 0;
        }
        totals.first += weight * term.loss;
        totals.third += 1;
        totals.fifth += weight;
        return term.slope * weight * scale() / float(width);
    }

    DEVICE float scale() const {
        return loss_gradient_scale(step, output, scaler);
    }

    DEVICE int label_of(unsigned row) const {
        return static_cast<const int *>(targets)[row];
    }

    DEVICE float sample_weight(unsigned row) const {
        return sample_weights ? sample_weights[row / (rows / samples)] : 1;
    }

    DEVICE float class_weight(unsigned k) const {
        return class_weights ? class_weights[k] : 1;
    }

    DEVICE void finish(Totals<double> totals) const {
        const double parts = kind == CLASSES ? 1 : width;
        const int fourth = kind == CLASSES  ? SUM_LOG_LOSS
                           : kind == LABELS ? SUM_TRUE_POSITIVES
                                            : SUM_SQUARED_ERROR;
        sums[SUM_SAMPLES] += samples;
        sums[SUM_LOSS] += totals.first / parts;
        sums[kind == NUMBERS ? SUM_ABSOLUTE_ERROR : SUM_CORRECT] += totals.second / parts;
        sums[SUM_TARGETS] += totals.third / parts;
        sums[fourth] += totals.fourth / parts;
        sums[SUM_DIVISOR] += totals.fifth / parts;
    }
};

inline Loss loss_of(const Op *op, const Operands *data) {
    const LossAttributes &attributes = *loss_attributes(op);
    const Tensor *outputs = op->in[LOSS_OUTPUTS];
    Loss loss = {};
    loss.kind = span_has({op, 1}, 0, "regression")             ? Loss::NUMBERS
                : span_has({op, 1}, 0, "binary_cross_entropy") ? Loss::LABELS
                                                               : Loss::CLASSES;
    loss.outputs = data->in[LOSS_OUTPUTS];
    loss.targets = data->in[LOSS_TARGETS];
    loss.gradient = data->out[0];
    loss.sums = static_cast<double *>(data->in[LOSS_SUMS]);
    loss.step = data->step;
    loss.scaler = floats(data->in[LOSS_SCALER]);
    loss.sample_weights = floats(data->in[LOSS_SAMPLE_WEIGHTS]);
    loss.class_weights = floats(data->in[LOSS_CLASS_WEIGHTS]);
    if (loss.kind == Loss::NUMBERS)
        loss.scaling = floats(data->in[LOSS_SCALING]);
    else
        loss.confusion = static_cast<unsigned long long *>(data->in[LOSS_CONFUSION]);
    loss.samples = unsigned(outputs->shape.dims[0]);
    loss.rows = unsigned(tensor_rows(outputs));
    loss.width = unsigned(tensor_width(outputs));
    loss.classes = unsigned(loss_classes(op));
    loss.output = attributes.output;
    loss.smoothing = float(attributes.label_smoothing);
    loss.focal = attributes.focal;
    loss.threshold = attributes.threshold;
    loss.curve = attributes.curve;
    return loss;
}
