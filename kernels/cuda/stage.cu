// Parameters to the activations' type, and their gradients back.
#include "kernels/cuda/launch.cuh"

template <class From, class To> KERNEL convert(const void *from, void *to, unsigned count, bool accumulate) {
    unsigned at = thread_number() * From::lanes;
    if (at >= count)
        return;
    Floats<From> values = load<From>(from, at);
    if (accumulate) {
        Floats<To> earlier = load<To>(to, at);
        for (unsigned i = 0; i < From::lanes; i++)
            values.lane[i] += earlier.lane[i];
    }
    store<To>(to, at, values);
}

// Parameters are not padded, so one may start at any float.
static int64_t aligned_run(const float *parameters, int64_t count) {
    return reinterpret_cast<uintptr_t>(parameters) % sizeof(uint4) == 0 ? count : 1;
}

bool cuda_stage(const CudaCall *call, const float *parameters, void *staged, DType dtype, int64_t count) {
    return with_layout(dtype, aligned_run(parameters, count), [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, convert<Wide<L>, L>, count / L::lanes, parameters, staged, unsigned(count),
                           false);
    });
}

bool cuda_unstage(const CudaCall *call, const void *staged, DType dtype, float *gradients, int64_t count,
                  bool accumulate) {
    return with_layout(dtype, aligned_run(gradients, count), [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, convert<L, Wide<L>>, count / L::lanes, staged, gradients, unsigned(count),
                           accumulate);
    });
}
