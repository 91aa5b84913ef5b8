// One pixel of pooling, or of its gradient, for one Layout's worth of channels.
#pragma once

#include "kernels/cuda/image.cuh"

// Which tap of each window won. They are U8 or I32.
struct Winners {
    void *taps; // may be null
    bool in_bytes;

    template <unsigned N> DEVICE void store(unsigned at, const Values<int32_t, N> &winners) const {
        if (!in_bytes)
            return store_raw(taps, at, winners);
        Values<uint8_t, N> bytes;
        for (unsigned i = 0; i < N; i++)
            bytes.lane[i] = uint8_t(winners.lane[i]);
        store_raw(taps, at, bytes);
    }

    template <unsigned N> DEVICE Values<int32_t, N> load(unsigned at) const {
        if (!in_bytes)
            return load_raw<int32_t, N>(taps, at);
        const Values<uint8_t, N> bytes = load_raw<uint8_t, N>(taps, at);
        Values<int32_t, N> winners;
        for (unsigned i = 0; i < N; i++)
            winners.lane[i] = bytes.lane[i];
        return winners;
    }
};

struct Pooling {
    PoolingAttributes attributes;
    Image from, to; // going forward
    Winners winners;

    DEVICE float share() const {
        const Window &window = attributes.window;
        return attributes.average ? 1 / (float(window.kernel[0]) * float(window.kernel[1])) : 1;
    }

    // `x(index, channel)` gives the input. It also stores the winners.
    template <class L, class Input> DEVICE Floats<L> pool(unsigned at, const Input &x) const {
        const Window &window = attributes.window;
        const Place place = place_in(to, at);
        const Range rows = taps_inside(&window, 0, place.h, from.height),
                    columns = taps_inside(&window, 1, place.w, from.width);
        Floats<L> result;
        Values<int32_t, L::lanes> winner = {};
        for (float &value : result.lane)
            value = attributes.average ? 0 : -INFINITY;
        for (int r = int(rows.begin); r < int(rows.end); r++)
            for (int s = int(columns.begin); s < int(columns.end); s++) {
                int h = window_source(&window, 0, place.h, r), w = window_source(&window, 1, place.w, s);
                const Floats<L> values = x(from.index(place.sample, h, w, place.channel), place.channel);
                for (unsigned i = 0; i < L::lanes; i++) {
                    bool wins = values.lane[i] > result.lane[i] || isnan(values.lane[i]); // a NaN must show
                    winner.lane[i] = wins ? r * window.kernel[1] + s : winner.lane[i];
                    result.lane[i] = attributes.average ? result.lane[i] + values.lane[i]
                                     : wins             ? values.lane[i]
                                                        : result.lane[i];
                }
            }
        for (float &value : result.lane)
            value *= share();
        if (winners.taps)
            winners.store(at, winner);
        return result;
    }

    // Each input pixel gathers from its windows, so overlapping windows need no atomics.
    template <class L> DEVICE Floats<L> unpool(unsigned at, const void *dy) const {
        const Window &window = attributes.window;
        const Place place = place_in(from, at);
        const Range rows = windows_over(&window, 0, place.h, to.height),
                    columns = windows_over(&window, 1, place.w, to.width);
        Floats<L> sum = {};
        for (int h = int(rows.begin); h < int(rows.end); h++)
            for (int w = int(columns.begin); w < int(columns.end); w++) {
                unsigned source = to.index(place.sample, h, w, place.channel);
                int tap = (place.h - window_source(&window, 0, h, 0)) * window.kernel[1] + place.w -
                          window_source(&window, 1, w, 0);
                const Floats<L> slopes = load<L>(dy, source);
                const auto winner =
                    winners.taps ? winners.load<L::lanes>(source) : Values<int32_t, L::lanes>{};
                for (unsigned i = 0; i < L::lanes; i++)
                    sum.lane[i] += !winners.taps || winner.lane[i] == tap ? slopes.lane[i] : 0;
            }
        for (float &value : sum.lane)
            value *= share();
        return sum;
    }
};

// Of the forward op or the backward one.
inline Pooling pooling_of(const Op *op, const Operands *data) {
    const bool forward = op->type->gradient;
    const Tensor *winners = forward ? op->out[POOLING_WINNERS] : op->in[POOLING_BACKWARD_WINNERS];
    return {*static_cast<const PoolingAttributes *>(op->attributes),
            image_of(forward ? op->in[0] : op->out[0]),
            image_of(forward ? op->out[0] : op->in[0]),
            {forward ? data->out[POOLING_WINNERS] : data->in[POOLING_BACKWARD_WINNERS],
             winners && winners->dtype == DTYPE_U8}};
}
