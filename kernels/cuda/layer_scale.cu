#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/epilogue.cuh"

template <class L>
KERNEL scale_channels(const void *x, const float *gamma, unsigned width, unsigned count, Epilogue epilogue) {
    const unsigned at = thread_number() * L::lanes;
    if (at >= count)
        return;
    const Floats<L> factors = load<Wide<L>>(gamma, at % width);
    Floats<L> values = load<L>(x, at);
    for (unsigned i = 0; i < L::lanes; i++)
        values.lane[i] *= factors.lane[i];
    epilogue_store<L>(epilogue, at, values);
}

static bool scale(const CudaCall *call, const Operands *data) {
    const Tensor *x = call->op->in[0];
    const unsigned width = unsigned(tensor_width(x)), count = unsigned(tensor_count(x));
    return with_layout(x->dtype, width, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, scale_channels<L>, count / L::lanes, data->in[0],
                           floats(data->in[SCALE_GAMMA]), width, count, epilogue_of(call, data));
    });
}

const CudaKernel layer_scale_kernel = {"layer_scale", scale};

template <class L> struct GammaGradient {
    const void *dy, *x;
    Gradient gamma;

    DEVICE void add(unsigned at, unsigned, Floats<L> &, Floats<L> &products) const {
        const Floats<L> slopes = load<L>(dy, at), values = load<L>(x, at);
        for (unsigned i = 0; i < L::lanes; i++)
            products.lane[i] += slopes.lane[i] * values.lane[i];
    }

    DEVICE void finish(unsigned column, double, double product) const {
        gamma.store<L>(column, product);
    }
};

static bool gamma_gradient(const CudaCall *call, const Operands *data) {
    const Tensor *dy = call->op->in[0];
    return with_layout(dy->dtype, tensor_width(dy), [&](auto layout) {
        using L = decltype(layout);
        GammaGradient<L> job = {data->in[0], data->in[SCALE_BACKWARD_X],
                                gradient_of(call->op, data, SCALE_GAMMA)};
        return reduce_columns<L>(call, column_grid(call, dy), job, data->workspace);
    });
}

// The gradient of x goes last, because it may overwrite dy.
static bool backward(const CudaCall *call, const Operands *data) {
    return (!data->out[SCALE_GAMMA] || gamma_gradient(call, data)) &&
           (!data->out[SCALE_X] || scale(call, data));
}

const CudaKernel layer_scale_backward_kernel = {"layer_scale_backward", backward, prepare_columns};

const CudaKernel layer_scale_backward_at_once_kernel = {
    "layer_scale_backward", backward,         prepare_columns, nullptr,
    "one launch",           match_one_launch, COLUMN_VARIANTS};
