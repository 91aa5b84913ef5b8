#include "kernels/cuda/batch_norm.cuh"

static bool prepare(CudaCall *call) {
    call->workspace_bytes = norm_workspace_bytes(column_grid(call, call->op->in[0]));
    return true;
}

template <class L>
KERNEL map_values(const void *x, const void *dy, Coefficients by, unsigned channels, unsigned count,
                  Epilogue epilogue) {
    unsigned at = thread_number() * L::lanes;
    if (at < count)
        epilogue_store<L>(epilogue, at, by.map<L>(load<L>(x, at), dy, at, at % channels));
}

bool map_channels(const CudaCall *call, const Tensor *tensor, const void *x, const void *dy, Coefficients by,
                  Epilogue epilogue) {
    const unsigned channels = unsigned(tensor_width(tensor)), count = unsigned(tensor_count(tensor));
    return with_layout(tensor->dtype, channels, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, map_values<L>, count / L::lanes, x, dy, by, channels, count, epilogue);
    });
}

static KERNEL take_running_statistics(Norm norm) {
    unsigned channel = thread_number();
    if (channel < norm.channels)
        norm.normalise_by(channel, norm.running_mean[channel], norm.running_variance[channel]);
}

bool use_running_statistics(const CudaCall *call, const Norm &norm) {
    return launch_each(call, take_running_statistics, norm.channels, norm);
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Tensor *x = call->op->in[NORM_X];
    const Norm norm = norm_of(call->op, data);
    const auto sum = [&](auto layout) {
        using L = decltype(layout);
        return reduce_columns<L>(call, column_grid(call, x),
                                 BatchStatistics<L, Stored<L>>{{data->in[NORM_X]}, norm},
                                 norm.coefficients.rest_of_workspace);
    };
    return (call->op->training ? with_layout(x->dtype, norm.channels, sum)
                               : use_running_statistics(call, norm)) &&
           map_channels(call, x, data->in[NORM_X], nullptr, norm.coefficients, epilogue_of(call, data));
}

static bool backward(const CudaCall *call, const Operands *data) {
    const Tensor *dy = call->op->in[NORM_BACKWARD_DY];
    const NormBackward norm = norm_backward_of(call->op, data);
    const auto sum = [&](auto layout) {
        using L = decltype(layout);
        return reduce_columns<L>(call, column_grid(call, dy),
                                 NormGradient<L, Stored<L>>{{data->in[NORM_BACKWARD_DY]}, norm},
                                 norm.coefficients.rest_of_workspace);
    };
    return with_layout(dy->dtype, norm.channels, sum) &&
           (!data->out[NORM_X] || map_channels(call, dy, norm.x, data->in[NORM_BACKWARD_DY],
                                               norm.coefficients, epilogue_of(call, data)));
}

const CudaKernel batch_norm_kernel = {"batch_norm", forward, prepare};
const CudaKernel batch_norm_backward_kernel = {"batch_norm_backward", backward, prepare};

static int match(const Device *, OpSpan rest) {
    return rest.ops->training && sums_in_one_launch(rest.ops->in[0]);
}

const CudaKernel batch_norm_at_once_kernel = {"batch_norm", forward, prepare,        nullptr,
                                              "two passes", match,   COLUMN_VARIANTS};
const CudaKernel batch_norm_backward_at_once_kernel = {
    "batch_norm_backward", backward, prepare, nullptr, "two passes", match, COLUMN_VARIANTS};
