// Both directions scale in[0]; going backward, the same pass sums dy * x for the gradient of the weights.
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/totals.cuh"

template <class L> struct WeightedPart {
    const void *values, *x;
    const float *weights;
    float *gradient; // of the weights; may be null
    unsigned count;
    int parts, part;
    bool accumulate;
    Epilogue epilogue;

    DEVICE void add(unsigned piece, Totals<float> &totals) const {
        const unsigned at = (piece * BLOCK + threadIdx.x) * L::lanes;
        if (at >= count)
            return;
        const float share = weighted_share(weights, parts, part);
        const Floats<L> inputs = gradient ? load<L>(x, at) : Floats<L>{};
        Floats<L> own = load<L>(values, at);
        for (unsigned i = 0; i < L::lanes; i++) {
            totals.first += own.lane[i] * inputs.lane[i];
            own.lane[i] *= share;
        }
        if (epilogue.out)
            epilogue_store<L>(epilogue, at, own);
    }

    DEVICE void finish(Totals<double> totals) const {
        weighted_store_gradient(weights, parts, part, float(totals.first), gradient, accumulate);
    }
};

template <class L> KERNEL scale_part(WeightedPart<L> job) {
    Totals<float> unused = {};
    job.add(blockIdx.x, unused);
}

static bool run(const CudaCall *call, const Operands *data) {
    const Op *op = call->op;
    const int64_t count = tensor_count(op->in[0]);
    return with_layout(op->in[0]->dtype, count, [&](auto layout) {
        using L = decltype(layout);
        const WeightedPart<L> job = {data->in[0],
                                     data->in[WEIGHTED_BACKWARD_X],
                                     floats(data->in[WEIGHTED_WEIGHTS]),
                                     floats(data->out[WEIGHTED_WEIGHTS]),
                                     unsigned(count),
                                     tensor_width(op->in[WEIGHTED_WEIGHTS]),
                                     attributes_of<WeightedPartAttributes>(call).part,
                                     op->accumulate,
                                     epilogue_of(call, data)};
        return job.gradient ? reduce_totals(call, job, divide_up(count / L::lanes, BLOCK), data->workspace)
                            : launch_each(call, scale_part<L>, count / L::lanes, job);
    });
}

const CudaKernel weighted_part_kernel = {"weighted_part", run};
const CudaKernel weighted_part_backward_kernel = {"weighted_part_backward", run, prepare_totals};
