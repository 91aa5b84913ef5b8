#include "kernels/cuda/epilogue.cuh"

// Without a weight it is the gradient of x.
template <class L>
KERNEL add_positions(const void *x, const float *weight, const StepValues *step, unsigned stride,
                     unsigned used, unsigned count, Epilogue epilogue) {
    unsigned at = thread_number() * L::lanes;
    if (at >= count)
        return;
    Floats<L> values = load<L>(x, at);
    for (unsigned i = 0; weight && i < L::lanes; i++)
        values.lane[i] += weight[step->position * stride + at % used + i];
    epilogue_store<L>(epilogue, at, values);
}

static bool add(const CudaCall *call, const Operands *data) {
    unsigned used = unsigned(position_values(call->op)), count = unsigned(tensor_count(call->op->in[0]));
    return with_layout(call->op->in[0]->dtype, used, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, add_positions<L>, count / L::lanes, data->in[0],
                           floats(data->in[POSITION_WEIGHT]), data->step, unsigned(position_stride(call->op)),
                           used, count, epilogue_of(call, data));
    });
}

template <class L>
KERNEL sum_samples(const void *dy, unsigned used, unsigned count, float *dweight, unsigned weights,
                   bool accumulate) {
    unsigned place = thread_number();
    if (place >= weights)
        return;
    float sum = 0;
    for (unsigned at = place; place < used && at < count; at += used)
        sum += load_one<L>(dy, at);
    dweight[place] = sum + (accumulate ? dweight[place] : 0);
}

static bool backward(const CudaCall *call, const Operands *data) {
    const Op *op = call->op;
    bool ok = !op->out[POSITION_WEIGHT] || with_type(op->in[0]->dtype, [&](auto layout) {
        unsigned weights = unsigned(tensor_count(op->out[POSITION_WEIGHT]));
        return launch_each(call, sum_samples<decltype(layout)>, weights, data->in[0],
                           unsigned(position_values(op)), unsigned(tensor_count(op->in[0])),
                           floats(data->out[POSITION_WEIGHT]), weights, op->accumulate);
    });
    return ok && (!op->out[POSITION_X] || add(call, data));
}

const CudaKernel position_embedding_kernel = {"position_embedding", add};
const CudaKernel position_embedding_backward_kernel = {"position_embedding_backward", backward};
