// The gradient of a bias. Adding one is in pointwise.cu.
#include "kernels/cuda/columns.cuh"

template <class L> struct BiasGradient {
    const void *dy;
    Gradient gradient;

    DEVICE void add(unsigned at, unsigned, Floats<L> &sums, Floats<L> &) const {
        Floats<L> values = load<L>(dy, at);
        for (unsigned i = 0; i < L::lanes; i++)
            sums.lane[i] += values.lane[i];
    }

    DEVICE void finish(unsigned column, double sum, double) const {
        gradient.store<L>(column, sum);
    }
};

int64_t cuda_bias_gradient_bytes(const CudaCall *call, const Tensor *dy) {
    return column_grid(call, dy).workspace_bytes();
}

bool cuda_bias_gradient(const CudaCall *call, const Operands *data, const void *dy, const Tensor *dy_like,
                        int slot) {
    return with_layout(dy_like->dtype, tensor_width(dy_like), [&](auto layout) {
        using L = decltype(layout);
        return reduce_columns<L>(call, column_grid(call, dy_like),
                                 BiasGradient<L>{dy, gradient_of(call->op, data, slot)}, data->workspace);
    });
}

static bool run(const CudaCall *call, const Operands *data) {
    return cuda_bias_gradient(call, data, data->in[0], call->op->in[0], BIAS_VALUES);
}

const CudaKernel bias_backward_kernel = {"bias_backward", run, prepare_columns};

const CudaKernel bias_backward_at_once_kernel = {
    "bias_backward", run, prepare_columns, nullptr, "one launch", match_one_launch, COLUMN_VARIANTS};
