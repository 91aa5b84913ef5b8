// One launch joins the memory and the window, and a second takes the next memory from that result, so that no
// thread writes a carried value that another has yet to read.
#include "kernels/cuda/launch.cuh"

struct Segments {
    SegmentShape shape;
    unsigned past, window; // the values of one sample's memory, and of its x
    const StepValues *step;
    const int32_t *lengths;
    float *carried;
    int32_t *held;

    DEVICE float *stream(unsigned sample) const {
        return carried + segment_stream(shape, step, sample);
    }
};

static Segments segments_of(const CudaCall *call, const Operands *data) {
    const SegmentShape shape = segment_shape(call->op);
    return {shape,
            unsigned(shape.memory * shape.width),
            unsigned(shape.time * shape.width),
            data->step,
            static_cast<const int32_t *>(data->in[SEGMENT_LENGTHS]),
            floats(data->in[SEGMENT_CARRIED]),
            static_cast<int32_t *>(data->out[SEGMENT_HELD])};
}

template <class L> KERNEL join_memory(Segments all, const void *x, void *y) {
    const unsigned at = thread_number(), sample = at / (all.past + all.window),
                   i = at % (all.past + all.window);
    if (sample >= unsigned(all.shape.samples))
        return;
    if (i == 0)
        all.held[sample] = segment_held(all.shape, all.step, all.stream(sample)[all.past]);
    if (i < all.past)
        store_one<L>(y, at, all.step->continues ? all.stream(sample)[i] : 0);
    else
        store_one<L>(y, at, load_one<L>(x, sample * all.window + i - all.past));
}

template <class L> KERNEL carry_memory(Segments all, const void *y) {
    const unsigned sample = thread_number() / all.past, i = thread_number() % all.past;
    if (sample >= unsigned(all.shape.samples))
        return;
    const int length = all.lengths ? all.lengths[sample] : all.shape.time;
    all.stream(sample)[i] = load_one<L>(y, sample * (all.past + all.window) + length * all.shape.width + i);
    if (i == 0)
        all.stream(sample)[all.past] = float(min64(all.held[sample] + length, all.shape.memory));
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Segments all = segments_of(call, data);
    const Tensor *y = call->op->out[SEGMENT_Y];
    return with_type(y->dtype, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, join_memory<L>, tensor_count(y), all, data->in[SEGMENT_X],
                           data->out[SEGMENT_Y]) &&
               launch_each(call, carry_memory<L>, int64_t(all.shape.samples) * all.past, all,
                           data->out[SEGMENT_Y]);
    });
}

template <class L> KERNEL cut_memory(Segments all, const void *dy, void *dx) {
    const unsigned at = thread_number() * L::lanes, sample = at / all.window;
    if (sample < unsigned(all.shape.samples))
        store<L>(dx, at, load<L>(dy, at + (sample + 1) * all.past));
}

static bool backward(const CudaCall *call, const Operands *data) {
    const Tensor *dx = call->op->out[SEGMENT_X];
    return with_layout(dx->dtype, tensor_width(dx), [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, cut_memory<L>, tensor_count(dx) / L::lanes, segments_of(call, data),
                           data->in[0], data->out[SEGMENT_X]);
    });
}

const CudaKernel segment_memory_kernel = {"segment_memory", forward};
const CudaKernel segment_memory_backward_kernel = {"segment_memory_backward", backward};
