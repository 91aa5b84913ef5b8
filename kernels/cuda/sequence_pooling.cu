#include "kernels/cuda/launch.cuh"

struct Pooled {
    SequencePooling kind;
    const int32_t *lengths; // may be null, as may the winners
    int32_t *winners;
    unsigned time, width;
};

static Pooled pooled_of(const CudaCall *call, const Tensor *sequence, void *lengths, void *winners) {
    return {attributes_of<SequencePooling>(call), static_cast<const int32_t *>(lengths),
            static_cast<int32_t *>(winners), unsigned(sequence->shape.dims[1]),
            unsigned(tensor_width(sequence))};
}

template <class L> KERNEL pool_steps(Pooled pooled, const void *x, unsigned count, void *y) {
    unsigned at = thread_number();
    if (at >= count)
        return;
    Range steps = pooled_steps(pooled.kind, pooled.lengths, at / pooled.width, pooled.time);
    unsigned start = at / pooled.width * pooled.time * pooled.width + at % pooled.width;
    unsigned winner = unsigned(steps.begin);
    float result = load_one<L>(x, start + winner * pooled.width);
    for (unsigned t = winner + 1; t < unsigned(steps.end); t++) {
        float value = load_one<L>(x, start + t * pooled.width);
        if (pooled.kind != SEQUENCE_MAX) {
            result += value;
        } else if (value > result || isnan(value)) {
            result = value;
            winner = t;
        }
    }
    store_one<L>(y, at, pooled.kind == SEQUENCE_MAX ? result : result / float(steps.end - steps.begin));
    if (pooled.winners)
        pooled.winners[at] = int32_t(winner);
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Tensor *x = call->op->in[SEQUENCE_X];
    Pooled pooled = pooled_of(call, x, data->in[SEQUENCE_LENGTHS], data->out[SEQUENCE_WINNERS]);
    unsigned count = unsigned(tensor_count(call->op->out[SEQUENCE_Y]));
    return with_type(x->dtype, [&](auto layout) {
        return launch_each(call, pool_steps<decltype(layout)>, count, pooled, data->in[SEQUENCE_X], count,
                           data->out[SEQUENCE_Y]);
    });
}

const CudaKernel sequence_pooling_kernel = {"sequence_pooling", forward};

template <class L> KERNEL spread_steps(Pooled pooled, const void *dy, unsigned count, void *dx) {
    unsigned at = thread_number() * L::lanes;
    if (at >= count)
        return;
    unsigned row = at / pooled.width, sample = row / pooled.time,
             from = sample * pooled.width + at % pooled.width;
    int32_t t = int32_t(row % pooled.time);
    Range steps = pooled_steps(pooled.kind, pooled.lengths, sample, pooled.time);
    Floats<L> slopes = {};
    if (t >= steps.begin && t < steps.end) {
        slopes = load<L>(dy, from);
        for (unsigned i = 0; i < L::lanes; i++)
            slopes.lane[i] = !pooled.winners                 ? slopes.lane[i] / float(steps.end - steps.begin)
                             : pooled.winners[from + i] == t ? slopes.lane[i]
                                                             : 0;
    }
    store<L>(dx, at, slopes);
}

static bool backward(const CudaCall *call, const Operands *data) {
    const Tensor *dx = call->op->out[SEQUENCE_X];
    Pooled pooled =
        pooled_of(call, dx, data->in[SEQUENCE_BACKWARD_LENGTHS], data->in[SEQUENCE_BACKWARD_WINNERS]);
    unsigned count = unsigned(tensor_count(dx));
    return with_layout(dx->dtype, pooled.width, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, spread_steps<L>, count / L::lanes, pooled, data->in[SEQUENCE_BACKWARD_DY],
                           count, data->out[SEQUENCE_X]);
    });
}

const CudaKernel sequence_pooling_backward_kernel = {"sequence_pooling_backward", backward};
