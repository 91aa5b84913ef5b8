#include "kernels/cuda/launch.cuh"

template <class L>
KERNEL clear_steps(const void *x, const int32_t *lengths, unsigned time, unsigned width, unsigned count,
                   void *y) {
    const unsigned at = thread_number() * L::lanes, row = at / width;
    if (at < count)
        store<L>(y, at, row % time < unsigned(lengths[row / time]) ? load<L>(x, at) : Floats<L>{});
}

static bool run(const CudaCall *call, const Operands *data) {
    const Tensor *x = call->op->in[CLEAR_X];
    const unsigned width = unsigned(tensor_width(x)), count = unsigned(tensor_count(x));
    return with_layout(x->dtype, width, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, clear_steps<L>, count / L::lanes, data->in[CLEAR_X],
                           static_cast<const int32_t *>(data->in[CLEAR_LENGTHS]), unsigned(x->shape.dims[1]),
                           width, count, data->out[0]);
    });
}

const CudaKernel clear_padding_kernel = {"clear_padding", run};
