#include "kernels/cuda/launch.cuh"

struct Mixing {
    const Mix *mix;
    unsigned count, sample_size, width, channels;
};

template <class L> KERNEL mix_images(const void *x, Mixing mixing, void *y) {
    const unsigned at = thread_number() * L::lanes;
    if (at >= mixing.count)
        return;
    const Mix mix = *mixing.mix;
    Floats<L> values = load<L>(x, at);
    const Floats<L> partner = load<L>(x, at + mixing.sample_size);
    UNROLLED
    for (unsigned i = 0; i < L::lanes; i++) {
        const unsigned pixel = (at % mixing.sample_size + i) / mixing.channels;
        const float share = mix_share(&mix, int(pixel / mixing.width), int(pixel % mixing.width));
        values.lane[i] = (1 - share) * values.lane[i] + share * partner.lane[i];
    }
    store<L>(y, at, values);
}

static bool run(const CudaCall *call, const Operands *data) {
    const Tensor *y = call->op->out[0];
    const unsigned count = unsigned(tensor_count(y));
    const Mixing mixing = {static_cast<const Mix *>(data->in[MIX_RULE]), count, count / y->shape.dims[0],
                           unsigned(y->shape.dims[2]), unsigned(y->shape.dims[3])};
    return with_layout(y->dtype, mixing.sample_size, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, mix_images<L>, count / L::lanes, data->in[MIX_IMAGES], mixing, data->out[0]);
    });
}

const CudaKernel mix_kernel = {"mix", run};
