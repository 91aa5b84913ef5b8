// A thread takes one pixel of the result, for one Layout's worth of channels.
#include "kernels/cuda/pooling.cuh"

#include "kernels/cuda/epilogue.cuh"

template <class L> KERNEL pool(Pooling pooling, const void *x, void *y) {
    unsigned at = thread_number() * L::lanes;
    if (at < pooling.to.count)
        store<L>(y, at, pooling.pool<L>(at, [&](unsigned index, unsigned) { return load<L>(x, index); }));
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Pooling pooling = pooling_of(call->op, data);
    return with_layout(call->op->in[0]->dtype, pooling.to.channels, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, pool<L>, pooling.to.count / L::lanes, pooling, data->in[0],
                           data->out[POOLING_Y]);
    });
}

const CudaKernel pooling_kernel = {"pooling", forward};

template <class L> KERNEL unpool(Pooling pooling, const void *dy, Epilogue epilogue) {
    unsigned at = thread_number() * L::lanes;
    if (at < pooling.from.count)
        epilogue_store<L>(epilogue, at, pooling.unpool<L>(at, dy));
}

static bool backward(const CudaCall *call, const Operands *data) {
    const Pooling pooling = pooling_of(call->op, data);
    return with_layout(call->op->out[0]->dtype, pooling.from.channels, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, unpool<L>, pooling.from.count / L::lanes, pooling,
                           data->in[POOLING_BACKWARD_DY], epilogue_of(call, data));
    });
}

const CudaKernel pooling_backward_kernel = {"pooling_backward", backward};
