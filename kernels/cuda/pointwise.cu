#include "kernels/cuda/epilogue.cuh"

// With a bias, a thread's values lie in one row of `width`. The bias is a parameter, and so may be unaligned.
template <class L>
KERNEL map_values(const void *x, const float *bias, unsigned width, unsigned count, Epilogue epilogue) {
    unsigned at = thread_number() * L::lanes;
    if (at >= count)
        return;
    Floats<L> values = load<L>(x, at);
    if (bias) {
        const float *own = bias + at % width;
        for (unsigned i = 0; i < L::lanes; i++)
            values.lane[i] += own[i];
    }
    epilogue_store<L>(epilogue, at, values);
}

static bool map(const CudaCall *call, const Operands *data, const void *x, const float *bias) {
    const Tensor *y = call->op->out[0];
    unsigned count = unsigned(tensor_count(y)), width = unsigned(tensor_width(y));
    return with_layout(y->dtype, bias ? width : count, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, map_values<L>, count / L::lanes, x, bias, width, count,
                           epilogue_of(call, data));
    });
}

bool cuda_finish(const CudaCall *call, const Operands *data, const float *bias) {
    bool has_work = bias || data->in[OP_ADDEND] || call->op->activation.kind != ACTIVATION_NONE;
    return !has_work || map(call, data, data->out[0], bias);
}

static bool run(const CudaCall *call, const Operands *data) {
    return map(call, data, data->in[0], nullptr);
}

const CudaKernel pointwise_kernel = {"pointwise", run};
