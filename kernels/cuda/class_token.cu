// A thread takes one Layout's worth of the longer sequence.
#include "kernels/cuda/launch.cuh"

struct Prefixed {
    unsigned width, size, count; // the values of a step, of a sample and of all

    DEVICE bool in_token(unsigned at) const {
        return at % size < width;
    }

    DEVICE unsigned index_in_x(unsigned at) const {
        return at - (at / size + 1) * width;
    }
};

static Prefixed prefixed_of(const Tensor *y) {
    const unsigned width = unsigned(tensor_width(y));
    return {width, unsigned(y->shape.dims[1]) * width, unsigned(tensor_count(y))};
}

template <class L> KERNEL prepend_token(Prefixed all, const void *x, const float *weight, void *y) {
    const unsigned at = thread_number() * L::lanes;
    if (at < all.count)
        store<L>(y, at,
                 all.in_token(at) ? load<Wide<L>>(weight, at % all.size) : load<L>(x, all.index_in_x(at)));
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Prefixed all = prefixed_of(call->op->out[0]);
    return with_layout(call->op->out[0]->dtype, all.width, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, prepend_token<L>, all.count / L::lanes, all, data->in[CLASS_TOKEN_X],
                           floats(data->in[CLASS_TOKEN_WEIGHT]), data->out[0]);
    });
}

const CudaKernel class_token_kernel = {"class_token", forward};

// The threads of the first sample's token add up those of all samples. Either output may be null.
template <class L>
KERNEL remove_token(Prefixed all, const void *dy, void *dx, float *dweight, bool accumulate) {
    const unsigned at = thread_number() * L::lanes;
    if (dx && at < all.count && !all.in_token(at))
        store<L>(dx, all.index_in_x(at), load<L>(dy, at));
    if (!dweight || at >= all.width)
        return;
    Floats<L> sums = accumulate ? load<Wide<L>>(dweight, at) : Floats<L>{};
    for (unsigned from = at; from < all.count; from += all.size) {
        const Floats<L> slopes = load<L>(dy, from);
        for (unsigned i = 0; i < L::lanes; i++)
            sums.lane[i] += slopes.lane[i];
    }
    store<Wide<L>>(dweight, at, sums);
}

static bool backward(const CudaCall *call, const Operands *data) {
    const Prefixed all = prefixed_of(call->op->in[0]);
    return with_layout(call->op->in[0]->dtype, all.width, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, remove_token<L>, all.count / L::lanes, all, data->in[0],
                           data->out[CLASS_TOKEN_X], floats(data->out[CLASS_TOKEN_WEIGHT]),
                           call->op->accumulate);
    });
}

const CudaKernel class_token_backward_kernel = {"class_token_backward", backward};
