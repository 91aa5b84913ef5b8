#include "kernels/cuda/epilogue.cuh"

template <class L>
KERNEL drop(DropoutAttributes dropout, const StepValues *step, const void *x, unsigned sample_size,
            unsigned mask_size, unsigned count, Epilogue epilogue) {
    unsigned at = thread_number() * L::lanes;
    if (at >= count)
        return;
    uint64_t key = dropout_key(&dropout, step, at / sample_size);
    float scale = 1 / (1 - dropout.rate);
    Floats<L> values = load<L>(x, at);
    for (unsigned i = 0; i < L::lanes; i++) {
        uint32_t bits = dropout.unit == DROP_SAMPLES ? 0 : at % mask_size + i;
        RANDOM_SCRAMBLE(bits, key);
        values.lane[i] = bits >> 8 < dropout_threshold(&dropout) ? 0 : values.lane[i] * scale;
    }
    epilogue_store<L>(epilogue, at, values);
}

static bool run(const CudaCall *call, const Operands *data) {
    const Tensor *x = call->op->in[0];
    const auto &dropout = attributes_of<DropoutAttributes>(call);
    unsigned count = unsigned(tensor_count(x)), sample_size = count / unsigned(x->shape.dims[0]);
    unsigned mask_size = dropout.unit == DROP_CHANNELS ? unsigned(tensor_width(x)) : sample_size;
    return with_layout(x->dtype, mask_size, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, drop<L>, count / L::lanes, dropout, data->step, data->in[0], sample_size,
                           mask_size, count, epilogue_of(call, data));
    });
}

const CudaKernel dropout_kernel = {"dropout", run};
