#include "kernels/cuda/epilogue.cuh"

template <class L>
KERNEL map_values(const void *x, const float *bias, unsigned width, unsigned count, Epilogue epilogue) {
    unsigned at = thread_number() * L::lanes;
    if (at < count)
        epilogue_store<L>(epilogue, at, load_biased<L>(x, bias, at, bias ? at % width : 0));
}

// A pointwise op is a bias op without the bias.
static bool run(const CudaCall *call, const Operands *data) {
    const Tensor *y = call->op->out[0];
    const float *bias = floats(data->in[BIAS_VALUES]);
    unsigned count = unsigned(tensor_count(y)), width = unsigned(tensor_width(y));
    return with_layout(y->dtype, bias ? width : count, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, map_values<L>, count / L::lanes, data->in[0], bias, width, count,
                           epilogue_of(call, data));
    });
}

const CudaKernel pointwise_kernel = {"pointwise", run};
const CudaKernel bias_kernel = {"bias", run};
