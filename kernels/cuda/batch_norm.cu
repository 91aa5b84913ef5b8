// As on the CPU: two sums a channel, and then a map that is linear in each value.
#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/epilogue.cuh"

// out = (x - mean) * x_factor + dy * dy_factor + offset, where only the backward pass has dy.
// Each array is [channels], and they come first in the workspace.
struct Coefficients {
    float *mean, *x_factor, *dy_factor, *offset;
    void *rest_of_workspace;
};

static Coefficients coefficients_in(void *workspace, unsigned channels) {
    float *start = floats(workspace);
    return {start, start + channels, start + 2 * size_t(channels), start + 3 * size_t(channels),
            start + 4 * size_t(channels)};
}

static bool prepare(CudaCall *call) {
    ColumnGrid grid = column_grid(call->op->in[0]);
    call->workspace_bytes = 4 * int64_t(grid.width) * int64_t(sizeof(float)) + grid.workspace_bytes();
    return true;
}

template <class L>
KERNEL map_channels(const void *x, const void *dy, Coefficients by, unsigned channels, unsigned count,
                    Epilogue epilogue) {
    unsigned at = thread_number() * L::lanes, channel = at % channels;
    if (at >= count)
        return;
    Floats<L> values = load<L>(x, at), mean = load<Wide<L>>(by.mean, channel);
    Floats<L> factor = load<Wide<L>>(by.x_factor, channel), offset = load<Wide<L>>(by.offset, channel);
    for (unsigned i = 0; i < L::lanes; i++)
        values.lane[i] = (values.lane[i] - mean.lane[i]) * factor.lane[i] + offset.lane[i];
    if (dy) {
        Floats<L> slopes = load<L>(dy, at);
        factor = load<Wide<L>>(by.dy_factor, channel);
        for (unsigned i = 0; i < L::lanes; i++)
            values.lane[i] += slopes.lane[i] * factor.lane[i];
    }
    epilogue_store<L>(epilogue, at, values);
}

template <class L>
static bool map(const CudaCall *call, const Operands *data, const void *x, const void *dy, ColumnGrid grid) {
    unsigned count = grid.rows * grid.width;
    return launch_each(call, map_channels<L>, count / L::lanes, x, dy,
                       coefficients_in(data->workspace, grid.width), grid.width, count,
                       epilogue_of(call, data));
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

// Sums are taken around the first row, which is near the mean, so that the variance does not cancel away.
template <class L> struct BatchStatistics {
    const void *x;
    Norm norm;

    DEVICE void add(unsigned at, unsigned channel, Floats<L> &sums, Floats<L> &squares) const {
        Floats<L> values = load<L>(x, at), origin = load<L>(x, channel);
        for (unsigned i = 0; i < L::lanes; i++) {
            float value = values.lane[i] - origin.lane[i];
            sums.lane[i] += value;
            squares.lane[i] += value * value;
        }
    }

    DEVICE void finish(unsigned channel, double sum, double square) const {
        double shift = sum / norm.rows, spread = square / norm.rows - shift * shift;
        float mean = float(load_one<L>(x, channel) + shift), variance = spread < 0 ? 0 : float(spread);
        float unbiased = variance * (float(norm.rows) / float(norm.rows - 1));
        norm.saved[channel] = mean;
        norm.saved[norm.channels + channel] = norm.normalise_by(channel, mean, variance);
        norm.running_mean[channel] += norm.attributes.momentum * (mean - norm.running_mean[channel]);
        norm.running_variance[channel] +=
            norm.attributes.momentum * (unbiased - norm.running_variance[channel]);
    }
};

static KERNEL use_running_statistics(Norm norm) {
    unsigned channel = thread_number();
    if (channel < norm.channels)
        norm.normalise_by(channel, norm.running_mean[channel], norm.running_variance[channel]);
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Tensor *x = call->op->in[NORM_X];
    ColumnGrid grid = column_grid(x);
    Norm norm = {attributes_of<BatchNormAttributes>(call),
                 floats(data->in[NORM_WEIGHT]),
                 floats(data->in[NORM_BIAS]),
                 floats(data->in[NORM_RUNNING_MEAN]),
                 floats(data->in[NORM_RUNNING_VARIANCE]),
                 floats(data->out[NORM_SAVED]),
                 coefficients_in(data->workspace, grid.width),
                 grid.rows,
                 grid.width};
    return with_layout(x->dtype, grid.width, [&](auto layout) {
        using L = decltype(layout);
        bool ok = call->op->training
                      ? reduce_columns<L>(call, grid, BatchStatistics<L>{data->in[NORM_X], norm},
                                          norm.coefficients.rest_of_workspace)
                      : launch_each(call, use_running_statistics, grid.width, norm);
        return ok && map<L>(call, data, data->in[NORM_X], nullptr, grid);
    });
}

const CudaKernel batch_norm_kernel = {"batch_norm", forward, prepare};

template <class L> struct NormGradient {
    const void *dy, *x;
    const float *weight, *saved;
    float *weight_gradient, *bias_gradient;
    Coefficients coefficients;
    unsigned rows, channels;
    bool accumulate;

    DEVICE void add(unsigned at, unsigned channel, Floats<L> &sums, Floats<L> &products) const {
        Floats<L> slopes = load<L>(dy, at), values = load<L>(x, at), mean = load<Wide<L>>(saved, channel);
        for (unsigned i = 0; i < L::lanes; i++) {
            sums.lane[i] += slopes.lane[i];
            products.lane[i] += slopes.lane[i] * (values.lane[i] - mean.lane[i]);
        }
    }

    DEVICE void finish(unsigned channel, double sum, double product) const {
        float inverse_std = saved[channels + channel],
              factor = weight ? weight[channel] * inverse_std : inverse_std;
        float alignment = float(product) * inverse_std; // of dy with the normalised x
        store_gradient(weight_gradient, channel, alignment, accumulate);
        store_gradient(bias_gradient, channel, sum, accumulate);
        coefficients.mean[channel] = saved[channel];
        coefficients.dy_factor[channel] = factor;
        coefficients.x_factor[channel] = -factor * inverse_std * alignment / float(rows);
        coefficients.offset[channel] = -factor * float(sum) / float(rows);
    }
};

static bool backward(const CudaCall *call, const Operands *data) {
    const Tensor *dy = call->op->in[NORM_BACKWARD_DY];
    ColumnGrid grid = column_grid(dy);
    return with_layout(dy->dtype, grid.width, [&](auto layout) {
        using L = decltype(layout);
        NormGradient<L> job = {data->in[NORM_BACKWARD_DY],
                               data->in[NORM_BACKWARD_X],
                               floats(data->in[NORM_BACKWARD_WEIGHT]),
                               floats(data->in[NORM_BACKWARD_SAVED]),
                               floats(data->out[NORM_WEIGHT]),
                               floats(data->out[NORM_BIAS]),
                               coefficients_in(data->workspace, grid.width),
                               grid.rows,
                               grid.width,
                               call->op->accumulate};
        return reduce_columns<L>(call, grid, job, job.coefficients.rest_of_workspace) &&
               (!data->out[NORM_X] || map<L>(call, data, job.x, job.dy, grid));
    });
}

const CudaKernel batch_norm_backward_kernel = {"batch_norm_backward", backward, prepare};
