// Batch norm's two passes over memory, doing its neighbours' work on the way:
//
//     forward    [bias or pointwise]  batch_norm  [pooling]
//     backward   [pooling_backward or pointwise]  batch_norm_backward  [bias_backward]
//
// Values that stay in registers are rounded as if they had been stored, so the results are those of the plain
// kernels but for the order of the sums.
#include "kernels/cuda/batch_norm.cuh"
#include "kernels/cuda/pooling.cuh"

#define ROOMY_KERNEL __global__ void __launch_bounds__(BLOCK, 3)

// The result of a bias or a pointwise op. With an empty epilogue and no bias, it is x itself.
template <class L> struct Finished {
    const void *x;
    const float *bias;
    Epilogue epilogue;

    DEVICE Floats<L> operator()(unsigned at, unsigned channel) const {
        return epilogue_pass<L>(epilogue, at, load_biased<L>(x, bias, at, channel));
    }
};

// Where the norm is among a call's ops.
static int norm_index(const CudaCall *call) {
    return strncmp(call->op->type->name, "batch_norm", strlen("batch_norm")) != 0;
}

static bool prepare(CudaCall *call) {
    call->workspace_bytes = norm_workspace_bytes(column_grid(call, call->op[norm_index(call)].in[0]));
    return true;
}

// The epilogue of an op in the middle of the call, which stores only what is wanted later.
static Epilogue inner_epilogue(const CudaCall *call, const Operands *data, int index) {
    Epilogue epilogue = epilogue_of(call, data, index);
    epilogue.out = call_exports(call, index) ? epilogue.out : nullptr;
    return epilogue;
}

template <class L> struct Normalised {
    Finished<L> x;
    Coefficients by;
    Epilogue epilogue;

    DEVICE Floats<L> operator()(unsigned at, unsigned channel) const {
        return epilogue_pass<L>(epilogue, at, by.map<L>(x(at, channel), nullptr, at, channel));
    }
};

template <class L> KERNEL normalise(Normalised<L> y, unsigned channels, unsigned count) {
    unsigned at = thread_number() * L::lanes;
    if (at < count)
        y(at, at % channels);
}

template <class L> ROOMY_KERNEL normalise_and_pool(Normalised<L> y, Pooling pooling, void *pooled) {
    unsigned at = thread_number() * L::lanes;
    if (at < pooling.to.count)
        store<L>(pooled, at, pooling.pool<L>(at, y));
}

// The first pass stores nothing. Its sums are around the first row, which every block reads, and the op
// before the norm may work in place.
static bool forward(const CudaCall *call, const Operands *data) {
    const int index = norm_index(call);
    const Tensor *x = call->op[index].in[NORM_X];
    const Norm norm = norm_of(&call->op[index], &data[index]);
    return with_wide_layout(x->dtype, [&](auto layout) {
        using L = decltype(layout);
        Normalised<L> y = {{data->in[0]}, norm.coefficients, inner_epilogue(call, data, index)};
        if (index)
            y.x = {data->in[BIAS_X], floats(data->in[BIAS_VALUES]), inner_epilogue(call, data, 0)};
        BatchStatistics<L, Finished<L>> statistics = {y.x, norm};
        statistics.x.epilogue.out = nullptr;
        if (!(call->op[index].training ? reduce_columns_at_once<L>(call, column_grid(call, x), statistics,
                                                                   norm.coefficients.rest_of_workspace)
                                       : use_running_statistics(call, norm)))
            return false;
        if (index + 1 == call->op_count)
            return launch_each(call, normalise<L>, tensor_count(x) / L::lanes, y, norm.channels,
                               unsigned(tensor_count(x)));
        const Pooling pooling = pooling_of(&call->op[index + 1], &data[index + 1]);
        return launch_each(call, normalise_and_pool<L>, pooling.to.count / L::lanes, y, pooling,
                           data[index + 1].out[0]);
    });
}

static bool starts_with_finish(OpSpan rest) {
    return span_has(rest, 0, "bias") || span_has(rest, 0, "pointwise");
}

// A norm must not add, or gate by, a result that the same kernel is making.
static bool has_norm_at(OpSpan rest, int index, const char *type) {
    if (!(index ? span_continues(rest, index, type) : span_has(rest, 0, type)))
        return false;
    const Op *norm = &rest.ops[index];
    return sums_in_one_launch(norm->in[0]) && (!index || span_readers({norm, 1}, norm->in[0]) == 1);
}

static int match_finish(const Device *, OpSpan rest) {
    return starts_with_finish(rest) && has_norm_at(rest, 1, "batch_norm") ? 2 : 0;
}

// Only windows that cover each pixel exactly once can also store what they read.
static bool windows_tile(const Op *pooling) {
    const Window &window = static_cast<const PoolingAttributes *>(pooling->attributes)->window;
    bool tile = true;
    for (int axis = 0; axis < 2; axis++)
        tile &= window.kernel[axis] == window.stride[axis] && !window.padding[axis] &&
                pooling->out[0]->shape.dims[1 + axis] * window.kernel[axis] ==
                    pooling->in[0]->shape.dims[1 + axis];
    return tile;
}

static int match_pooling(const Device *, OpSpan rest) {
    const int index = starts_with_finish(rest);
    if (!has_norm_at(rest, index, "batch_norm") || !span_continues(rest, index + 1, "pooling"))
        return 0;
    const OpSpan span = {rest.ops, index + 2};
    const bool stores = span_exports(span, rest.ops[0].out[0]) || span_exports(span, rest.ops[index].out[0]);
    return !stores || windows_tile(&rest.ops[index + 1]) ? span.count : 0;
}

const CudaKernel finish_and_norm_kernel = {nullptr,      forward,      prepare,        nullptr,
                                           "fused norm", match_finish, COLUMN_VARIANTS};
const CudaKernel norm_and_pooling_kernel = {nullptr,      forward,       prepare,        nullptr,
                                            "fused norm", match_pooling, COLUMN_VARIANTS};

template <class L> struct Unpooled {
    Pooling pooling;
    const void *dy;
    Epilogue epilogue;

    DEVICE Floats<L> operator()(unsigned at, unsigned) const {
        return epilogue_pass<L>(epilogue, at, pooling.unpool<L>(at, dy));
    }
};

// The second pass, which also sums what it stores: that is the gradient of the bias before the norm.
template <class L> struct MapAndSum {
    const void *x, *dy;
    Coefficients by;
    Epilogue epilogue;
    Gradient bias_gradient;

    DEVICE void add(unsigned at, unsigned channel, Floats<L> &sums, Floats<L> &) const {
        const Floats<L> dx = epilogue_pass<L>(epilogue, at, by.map<L>(load<L>(x, at), dy, at, channel));
        for (unsigned i = 0; i < L::lanes; i++)
            sums.lane[i] += dx.lane[i];
    }

    DEVICE void finish(unsigned channel, double sum, double) const {
        bias_gradient.store<L>(channel, sum);
    }
};

// The first pass stores the norm's dy, which is less to read again than all that it is made from.
static bool backward(const CudaCall *call, const Operands *data) {
    const int index = norm_index(call);
    const Tensor *tensor = call->op[index].in[NORM_BACKWARD_DY];
    const void *dy = data[index].in[NORM_BACKWARD_DY];
    const NormBackward norm = norm_backward_of(&call->op[index], &data[index]);
    const Epilogue epilogue = epilogue_of(call, data, index);
    return with_wide_layout(tensor->dtype, [&](auto layout) {
        using L = decltype(layout);
        const auto reduce = [&](auto job) {
            return reduce_columns_at_once<L>(call, column_grid(call, tensor), job,
                                             norm.coefficients.rest_of_workspace);
        };
        const Epilogue first = index ? epilogue_of(call, data) : Epilogue{};
        if (!(span_has({call->op, 1}, 0, "pooling_backward")
                  ? reduce(
                        NormGradient<L, Unpooled<L>>{{pooling_of(call->op, data), data->in[0], first}, norm})
                  : reduce(NormGradient<L, Finished<L>>{{data->in[0], nullptr, first}, norm})))
            return false;
        if (index + 1 == call->op_count)
            return !epilogue.out || map_channels(call, tensor, norm.x, dy, norm.coefficients, epilogue);
        return reduce(MapAndSum<L>{norm.x, dy, norm.coefficients, epilogue,
                                   gradient_of(&call->op[index + 1], &data[index + 1], BIAS_VALUES)});
    });
}

static bool starts_with_gradient(OpSpan rest) {
    return span_has(rest, 0, "pooling_backward") || span_has(rest, 0, "pointwise");
}

static int match_gradient(const Device *, OpSpan rest) {
    return starts_with_gradient(rest) && has_norm_at(rest, 1, "batch_norm_backward") ? 2 : 0;
}

static int match_bias_gradient(const Device *, OpSpan rest) {
    const int index = starts_with_gradient(rest);
    return has_norm_at(rest, index, "batch_norm_backward") && span_continues(rest, index + 1, "bias_backward")
               ? index + 2
               : 0;
}

const CudaKernel gradient_and_norm_kernel = {nullptr,      backward,       prepare,        nullptr,
                                             "fused norm", match_gradient, COLUMN_VARIANTS};
const CudaKernel norm_and_bias_kernel = {
    nullptr, backward, prepare, nullptr, "fused norm", match_bias_gradient, COLUMN_VARIANTS};
