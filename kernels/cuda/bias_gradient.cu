#include "kernels/cuda/columns.cuh"

template <class L> struct BiasGradient {
    const void *dy;
    float *gradients;
    bool accumulate;

    DEVICE void add(unsigned at, unsigned, Floats<L> &sums, Floats<L> &) const {
        Floats<L> values = load<L>(dy, at);
        for (unsigned i = 0; i < L::lanes; i++)
            sums.lane[i] += values.lane[i];
    }

    DEVICE void finish(unsigned column, double sum, double) const {
        store_gradient(gradients, column, sum, accumulate);
    }
};

int64_t cuda_bias_gradient_bytes(const Op *op) {
    return op->out[LINEAR_BIAS] ? column_grid(op->in[LINEAR_BACKWARD_DY]).workspace_bytes() : 0;
}

bool cuda_bias_gradient(const CudaCall *call, const Operands *data) {
    const Tensor *dy = call->op->in[LINEAR_BACKWARD_DY];
    return !data->out[LINEAR_BIAS] || with_layout(dy->dtype, tensor_width(dy), [&](auto layout) {
        using L = decltype(layout);
        BiasGradient<L> job = {data->in[LINEAR_BACKWARD_DY], floats(data->out[LINEAR_BIAS]),
                               call->op->accumulate};
        return reduce_columns<L>(call, column_grid(dy), job, data->workspace);
    });
}
