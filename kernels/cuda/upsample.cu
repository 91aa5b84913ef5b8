// In both directions a thread gathers one pixel of the result, for one Layout's worth of channels.
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/image.cuh"

template <class L>
KERNEL resample(Resampling down, Resampling across, Image from, Image to, const void *source,
                Epilogue epilogue) {
    unsigned at = thread_number() * L::lanes;
    if (at >= to.count)
        return;
    Place place = place_in(to, at);
    Range rows = resampling_sources(down, place.h), columns = resampling_sources(across, place.w);
    Floats<L> sum = {};
    for (int h = int(rows.begin); h < int(rows.end); h++) {
        float row_weight = resampling_weight(down, place.h, h);
        for (int w = int(columns.begin); w < int(columns.end); w++) {
            float weight = row_weight * resampling_weight(across, place.w, w);
            Floats<L> values = load<L>(source, from.index(place.sample, h, w, place.channel));
            for (unsigned i = 0; i < L::lanes; i++)
                sum.lane[i] += weight * values.lane[i];
        }
    }
    epilogue_store<L>(epilogue, at, sum);
}

template <bool backward> static bool run(const CudaCall *call, const Operands *data) {
    const Op *op = call->op;
    Image from = image_of(op->in[0]), to = image_of(op->out[0]);
    return with_layout(op->in[0]->dtype, to.channels, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, resample<L>, to.count / L::lanes, resampling_of(op, backward, 0),
                           resampling_of(op, backward, 1), from, to, data->in[0], epilogue_of(call, data));
    });
}

const CudaKernel upsample_kernel = {"upsample", run<false>};
const CudaKernel upsample_backward_kernel = {"upsample_backward", run<true>};
