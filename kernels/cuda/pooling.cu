// A thread takes one pixel of the result, for one Layout's worth of channels.
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/image.cuh"

DEVICE float share_of(const PoolingAttributes &pooling) {
    return pooling.average ? 1 / (float(pooling.window.kernel[0]) * float(pooling.window.kernel[1])) : 1;
}

template <class L>
KERNEL pool(PoolingAttributes pooling, Image from, Image to, const void *x, void *y, void *winners) {
    unsigned at = thread_number() * L::lanes;
    if (at >= to.count)
        return;
    const Window &window = pooling.window;
    Place place = place_in(to, at);
    Range rows = taps_inside(&window, 0, place.h, from.height),
          columns = taps_inside(&window, 1, place.w, from.width);
    Floats<L> result;
    Values<int32_t, L::lanes> winner = {};
    for (unsigned i = 0; i < L::lanes; i++)
        result.lane[i] = pooling.average ? 0 : -INFINITY;
    for (int r = int(rows.begin); r < int(rows.end); r++)
        for (int s = int(columns.begin); s < int(columns.end); s++) {
            int h = window_source(&window, 0, place.h, r), w = window_source(&window, 1, place.w, s);
            Floats<L> values = load<L>(x, from.index(place.sample, h, w, place.channel));
            for (unsigned i = 0; i < L::lanes; i++) {
                bool wins = !(values.lane[i] <= result.lane[i]); // a NaN wins too, and so shows
                winner.lane[i] = wins ? r * window.kernel[1] + s : winner.lane[i];
                result.lane[i] = pooling.average ? result.lane[i] + values.lane[i]
                                 : wins          ? values.lane[i]
                                                 : result.lane[i];
            }
        }
    for (unsigned i = 0; i < L::lanes; i++)
        result.lane[i] *= share_of(pooling);
    store<L>(y, at, result);
    if (winners)
        store_raw(winners, at, winner);
}

static bool forward(const CudaCall *call, const Operands *data) {
    Image from = image_of(call->op->in[0]), to = image_of(call->op->out[POOLING_Y]);
    return with_layout(call->op->in[0]->dtype, to.channels, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, pool<L>, to.count / L::lanes, attributes_of<PoolingAttributes>(call), from,
                           to, data->in[0], data->out[POOLING_Y], data->out[POOLING_WINNERS]);
    });
}

const CudaKernel pooling_kernel = {"pooling", forward};

// Each input pixel gathers from its windows, so overlapping windows need no atomics.
template <class L>
KERNEL unpool(PoolingAttributes pooling, Image from, Image to, const void *dy, const void *winners,
              Epilogue epilogue) {
    unsigned at = thread_number() * L::lanes;
    if (at >= from.count)
        return;
    const Window &window = pooling.window;
    Place place = place_in(from, at);
    Range rows = windows_over(&window, 0, place.h, to.height),
          columns = windows_over(&window, 1, place.w, to.width);
    Floats<L> sum = {};
    for (int h = int(rows.begin); h < int(rows.end); h++)
        for (int w = int(columns.begin); w < int(columns.end); w++) {
            unsigned source = to.index(place.sample, h, w, place.channel);
            int tap = (place.h - window_source(&window, 0, h, 0)) * window.kernel[1] + place.w -
                      window_source(&window, 1, w, 0);
            Floats<L> slopes = load<L>(dy, source);
            auto winner =
                winners ? load_raw<int32_t, L::lanes>(winners, source) : Values<int32_t, L::lanes>{};
            for (unsigned i = 0; i < L::lanes; i++)
                sum.lane[i] += !winners || winner.lane[i] == tap ? slopes.lane[i] : 0;
        }
    for (unsigned i = 0; i < L::lanes; i++)
        sum.lane[i] *= share_of(pooling);
    epilogue_store<L>(epilogue, at, sum);
}

static bool backward(const CudaCall *call, const Operands *data) {
    Image from = image_of(call->op->out[0]), to = image_of(call->op->in[POOLING_BACKWARD_DY]);
    return with_layout(call->op->out[0]->dtype, from.channels, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, unpool<L>, from.count / L::lanes, attributes_of<PoolingAttributes>(call),
                           from, to, data->in[POOLING_BACKWARD_DY], data->in[POOLING_BACKWARD_WINNERS],
                           epilogue_of(call, data));
    });
}

const CudaKernel pooling_backward_kernel = {"pooling_backward", backward};
