// Samples arrive as they lay on disk, so the host only copies bytes. A thread gathers 16 bytes of output.
#include "kernels/cuda/launch.cuh"

struct Raw {
    const void *values;
    const float *scaling; // [2, channels]
    unsigned channels;
    bool bytes;

    DEVICE float at(unsigned index) const {
        return bytes ? float(static_cast<const uint8_t *>(values)[index])
                     : static_cast<const float *>(values)[index];
    }

    DEVICE float normalised(float value, unsigned channel) const {
        return (value - scaling[channel]) * scaling[channels + channel];
    }
};

template <class L> KERNEL scale_values(Raw raw, unsigned count, void *y) {
    unsigned at = thread_number() * L::lanes;
    if (at >= count)
        return;
    Floats<L> values;
    for (unsigned i = 0; i < L::lanes; i++)
        values.lane[i] = raw.normalised(raw.at(at + i), (at + i) % raw.channels);
    store<L>(y, at, values);
}

struct Images {
    InputAttributes attributes;
    const View *views; // this and the next may be null
    const Blanks *blanks;
    int height, width;
    unsigned sample_size, blocks_in_sample;
};

// A block stays inside one sample, so that one thread can fetch its view for all.
template <class L> KERNEL view_images(Raw raw, Images images, void *y) {
    __shared__ View view;
    unsigned sample = blockIdx.x / images.blocks_in_sample, start = sample * images.sample_size;
    unsigned at = (blockIdx.x % images.blocks_in_sample * BLOCK + threadIdx.x) * L::lanes;
    if (threadIdx.x == 0 && images.views)
        view = images.views[sample];
    if (threadIdx.x == 0 && !images.views)
        view = images.attributes.view;
    __syncthreads();
    if (at >= images.sample_size)
        return;
    Floats<L> values;
    UNROLLED
    for (unsigned i = 0; i < L::lanes; i++) {
        unsigned pixel = (at + i) / raw.channels, channel = (at + i) % raw.channels;
        int h = int(pixel / images.width), w = int(pixel % images.width);
        int from_h = view_source(&view, 0, h, images.height), from_w = view_source(&view, 1, w, images.width);
        unsigned from = from_h * images.width + from_w;
        from = images.attributes.planar ? channel * images.height * images.width + from
                                        : from * raw.channels + channel;
        float value = raw.normalised(from_h < 0 || from_w < 0 ? 0 : raw.at(start + from), channel);
        values.lane[i] = is_blanked(images.blanks, sample, h, w) ? 0 : value;
    }
    store<L>(y, start + at, values);
}

static bool run(const CudaCall *call, const Operands *data) {
    const Tensor *x = call->op->in[INPUT_RAW];
    const auto &input = attributes_of<InputAttributes>(call);
    Raw raw = {data->in[INPUT_RAW], floats(data->in[INPUT_SCALING]), unsigned(tensor_width(x)),
               x->dtype == DTYPE_U8};
    unsigned count = unsigned(tensor_count(x)), samples = unsigned(x->shape.dims[0]),
             sample_size = count / samples;
    bool reorders = !input_keeps_order(call->op);
    return with_layout(call->op->out[0]->dtype, reorders ? sample_size : count, [&](auto layout) {
        using L = decltype(layout);
        if (!reorders)
            return launch_each(call, scale_values<L>, count / L::lanes, raw, count, data->out[0]);
        Images images = {input,
                         static_cast<const View *>(data->in[INPUT_VIEWS]),
                         static_cast<const Blanks *>(data->in[INPUT_BLANKS]),
                         x->shape.dims[1],
                         x->shape.dims[2],
                         sample_size,
                         unsigned(divide_up(sample_size / L::lanes, BLOCK))};
        return launch(call, view_images<L>, dim3(samples * images.blocks_in_sample), dim3(BLOCK), raw, images,
                      data->out[0]);
    });
}

const CudaKernel input_kernel = {"input", run};
