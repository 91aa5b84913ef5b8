#include "kernels/cuda/launch.cuh"

// The angle is a double, because a float loses the phase of a long distance. sin would reduce it in local
// memory, which sinpi has no need of.
template <class L> KERNEL fill_sinusoids(void *y, int longest, int width, unsigned count) {
    const unsigned at = thread_number();
    if (at >= count)
        return;
    const int distance = longest - int(at) / width, feature = int(at) % width;
    const double half_turns = distance * sinusoids_frequency(feature, width) * M_1_PI;
    store_one<L>(y, at, float(sinpi(feature < sinusoids_sines(width) ? half_turns : half_turns + 0.5)));
}

static bool run(const CudaCall *call, const Operands *data) {
    const Tensor *y = call->op->out[0];
    return with_type(y->dtype, [&](auto layout) {
        return launch_each(call, fill_sinusoids<decltype(layout)>, tensor_count(y), data->out[0],
                           sinusoids_longest(call->op), tensor_width(y), unsigned(tensor_count(y)));
    });
}

const CudaKernel sinusoids_kernel = {"sinusoids", run};
