// What the kernels that compute a loss share: its operands, and the meaning of its four totals.
#pragma once

#include "kernels/cuda/totals.cuh"

struct Loss {
    const void *outputs, *targets;
    void *gradient; // may be null
    double *metrics;
    const StepValues *step;
    const float *scaler;
    const float *scaling;          // regression: [2, width]
    unsigned long long *confusion; // cross-entropy: may be null
    unsigned samples, rows, width, classes;
    LossKind kind;
    float smoothing;

    // Cross-entropy's totals are the loss, the number right, the number of labels, and the loss without
    // smoothing. A logit that lies `below` the largest adds to them, and this returns its gradient before the
    // scale.
    DEVICE float add_logit(Totals<float> &sums, unsigned k, int label, float below, float probability) const {
        if (label < 0 || k >= classes)
            return 0;
        const float wanted = (int(k) == label ? 1 - smoothing : 0) + smoothing / float(classes);
        sums.first += wanted * below;
        sums.fourth += int(k) == label ? below : 0;
        return probability - wanted;
    }

    // Once for each row, with the sum of its exponentials.
    DEVICE void add_row(Totals<float> &sums, int label, int predicted, float exp_sum) const {
        if (label < 0)
            return;
        sums.first += logf(exp_sum);
        sums.second += predicted == label ? 1 : 0;
        sums.third += 1;
        sums.fourth += logf(exp_sum);
        if (confusion) // whole numbers add up the same in any order
            atomicAdd(&confusion[unsigned(label) * classes + unsigned(predicted)], 1ULL);
    }

    // Regression's totals are the squared and the absolute errors. It returns the prediction's gradient.
    DEVICE float add_prediction(Totals<float> &sums, unsigned at, float prediction) const {
        const float mean = scaling[at % width], std = scaling[width + at % width];
        const float miss = prediction - (static_cast<const float *>(targets)[at] - mean) / std;
        const float slope = kind == LOSS_MSE ? 2 * miss : float((miss > 0) - (miss < 0)),
                    error = fabsf(miss * std);
        sums.first += error * error;
        sums.second += error;
        return slope * scale() / float(width);
    }

    DEVICE float scale() const {
        return loss_gradient_scale(step, scaler);
    }

    DEVICE int label_of(unsigned row) const {
        return static_cast<const int *>(targets)[row];
    }

    DEVICE void finish(Totals<double> totals) const {
        metrics[METRIC_SAMPLES] += samples;
        if (kind == LOSS_CROSS_ENTROPY) {
            metrics[METRIC_TARGETS] += totals.third;
            metrics[METRIC_LOSS] += totals.first;
            metrics[METRIC_LOG_LOSS] += totals.fourth;
            metrics[METRIC_CORRECT] += totals.second;
        } else {
            metrics[METRIC_TARGETS] += samples;
            metrics[METRIC_SQUARED_ERROR] += totals.first / width;
            metrics[METRIC_ABSOLUTE_ERROR] += totals.second / width;
            metrics[METRIC_LOSS] += (kind == LOSS_MSE ? totals.first : totals.second) / width;
        }
    }
};

inline Loss loss_of(const Op *op, const Operands *data) {
    const auto &attributes = *static_cast<const LossAttributes *>(op->attributes);
    const Tensor *outputs = op->in[LOSS_OUTPUTS];
    const bool classifies = attributes.type == LOSS_CROSS_ENTROPY;
    return {data->in[LOSS_OUTPUTS],
            data->in[LOSS_TARGETS],
            data->out[0],
            static_cast<double *>(data->in[LOSS_METRICS]),
            data->step,
            floats(data->in[LOSS_SCALER]),
            classifies ? nullptr : floats(data->in[LOSS_SCALING]),
            classifies ? static_cast<unsigned long long *>(data->in[LOSS_CONFUSION]) : nullptr,
            unsigned(outputs->shape.dims[0]),
            unsigned(tensor_rows(outputs)),
            unsigned(tensor_width(outputs)),
            unsigned(loss_classes(op)),
            attributes.type,
            float(attributes.label_smoothing)};
}
