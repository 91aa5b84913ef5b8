// As on the CPU: two sums a channel, and then a map that is linear in each value. The sums take their values
// from an Input, `Floats<L> operator()(unsigned at, unsigned channel)`, which may do the work of an earlier
// op.
#pragma once

#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/epilogue.cuh"

template <class L> struct Stored {
    const void *values;

    DEVICE Floats<L> operator()(unsigned at, unsigned) const {
        return load<L>(values, at);
    }
};

// out = (x - mean) * x_factor + dy * dy_factor + offset, where only the backward pass has dy.
// Each array is [channels], and they come first in the workspace.
struct Coefficients {
    float *mean, *x_factor, *dy_factor, *offset;
    void *rest_of_workspace;

    template <class L>
    DEVICE Floats<L> map(Floats<L> x, const void *dy, unsigned at, unsigned channel) const {
        const Floats<L> means = load<Wide<L>>(mean, channel), offsets = load<Wide<L>>(offset, channel);
        Floats<L> factors = load<Wide<L>>(x_factor, channel);
        for (unsigned i = 0; i < L::lanes; i++)
            x.lane[i] = (x.lane[i] - means.lane[i]) * factors.lane[i] + offsets.lane[i];
        if (dy) {
            const Floats<L> slopes = load<L>(dy, at);
            factors = load<Wide<L>>(dy_factor, channel);
            for (unsigned i = 0; i < L::lanes; i++)
                x.lane[i] += slopes.lane[i] * factors.lane[i];
        }
        return x;
    }
};

inline Coefficients coefficients_in(void *workspace, unsigned channels) {
    float *start = floats(workspace);
    return {start, start + channels, start + 2 * size_t(channels), start + 3 * size_t(channels),
            start + 4 * size_t(channels)};
}

inline int64_t norm_workspace_bytes(ColumnGrid grid) {
    return 4 * int64_t(grid.width) * int64_t(sizeof(float)) + grid.workspace_bytes();
}

struct Norm {
    BatchNormAttributes attributes;
    const float *weight, *bias;
    float *running_mean, *running_variance, *saved;
    Coefficients coefficients;
    unsigned rows, channels;

    // Returns 1 / the standard deviation.
    DEVICE float normalise_by(unsigned channel, float mean, float variance) const {
        float inverse_std = 1 / sqrtf(variance + attributes.eps);
        coefficients.mean[channel] = mean;
        coefficients.x_factor[channel] = weight ? weight[channel] * inverse_std : inverse_std;
        coefficients.offset[channel] = bias[channel];
        return inverse_std;
    }
};

inline Norm norm_of(const Op *op, const Operands *data) {
    const unsigned channels = unsigned(tensor_width(op->in[NORM_X]));
    return {*static_cast<const BatchNormAttributes *>(op->attributes),
            floats(data->in[NORM_WEIGHT]),
            floats(data->in[NORM_BIAS]),
            floats(data->in[NORM_RUNNING_MEAN]),
            floats(data->in[NORM_RUNNING_VARIANCE]),
            floats(data->out[NORM_SAVED]),
            coefficients_in(data->workspace, channels),
            unsigned(tensor_rows(op->in[NORM_X])),
            channels};
}

// Sets the coefficients when evaluating.
bool use_running_statistics(const CudaCall *call, const Norm &norm);

// Sums are taken around the first row, which is near the mean, so that the variance does not cancel away.
template <class L, class Input> struct BatchStatistics {
    Input x;
    Norm norm;

    DEVICE void add(unsigned at, unsigned channel, Floats<L> &sums, Floats<L> &squares) const {
        const Floats<L> values = x(at, channel), origin = x(channel, channel);
        for (unsigned i = 0; i < L::lanes; i++) {
            float value = values.lane[i] - origin.lane[i];
            sums.lane[i] += value;
            squares.lane[i] += value * value;
        }
    }

    DEVICE float origin_of(unsigned channel) const {
        const unsigned first = channel - channel % L::lanes;
        const Floats<L> origins = x(first, first);
        float origin = 0;
        for (unsigned i = 0; i < L::lanes; i++) // an index that is not a constant would leave the registers
            origin = first + i == channel ? origins.lane[i] : origin;
        return origin;
    }

    DEVICE void finish(unsigned channel, double sum, double square) const {
        double shift = sum / norm.rows, spread = square / norm.rows - shift * shift;
        float mean = float(origin_of(channel) + shift), variance = spread < 0 ? 0 : float(spread);
        float unbiased = variance * (float(norm.rows) / float(norm.rows - 1));
        norm.saved[channel] = mean;
        norm.saved[norm.channels + channel] = norm.normalise_by(channel, mean, variance);
        norm.running_mean[channel] += norm.attributes.momentum * (mean - norm.running_mean[channel]);
        norm.running_variance[channel] +=
            norm.attributes.momentum * (unbiased - norm.running_variance[channel]);
    }
};

// The backward op's operands, apart from dy.
struct NormBackward {
    const void *x;
    const float *weight, *saved;
    Gradient weight_gradient, bias_gradient;
    Coefficients coefficients;
    unsigned rows, channels;
};

inline NormBackward norm_backward_of(const Op *op, const Operands *data) {
    const unsigned channels = unsigned(tensor_width(op->in[NORM_BACKWARD_X]));
    return {data->in[NORM_BACKWARD_X],
            floats(data->in[NORM_BACKWARD_WEIGHT]),
            floats(data->in[NORM_BACKWARD_SAVED]),
            gradient_of(op, data, NORM_WEIGHT),
            gradient_of(op, data, NORM_BIAS),
            coefficients_in(data->workspace, channels),
            unsigned(tensor_rows(op->in[NORM_BACKWARD_X])),
            channels};
}

template <class L, class Input> struct NormGradient {
    Input dy;
    NormBackward norm;

    DEVICE void add(unsigned at, unsigned channel, Floats<L> &sums, Floats<L> &products) const {
        const Floats<L> values = load<L>(norm.x, at), slopes = dy(at, channel),
                        mean = load<Wide<L>>(norm.saved, channel);
        for (unsigned i = 0; i < L::lanes; i++) {
            sums.lane[i] += slopes.lane[i];
            products.lane[i] += slopes.lane[i] * (values.lane[i] - mean.lane[i]);
        }
    }

    DEVICE void finish(unsigned channel, double sum, double product) const {
        float inverse_std = norm.saved[norm.channels + channel],
              factor = norm.weight ? norm.weight[channel] * inverse_std : inverse_std;
        float alignment = float(product) * inverse_std; // of dy with the normalised x
        norm.weight_gradient.template store<L>(channel, alignment);
        norm.bias_gradient.template store<L>(channel, sum);
        norm.coefficients.mean[channel] = norm.saved[channel];
        norm.coefficients.dy_factor[channel] = factor;
        norm.coefficients.x_factor[channel] = -factor * inverse_std * alignment / float(norm.rows);
        norm.coefficients.offset[channel] = -factor * float(sum) / float(norm.rows);
    }
};

// The map, over x and an optional dy that are like `tensor`.
bool map_channels(const CudaCall *call, const Tensor *tensor, const void *x, const void *dy, Coefficients by,
                  Epilogue epilogue);
