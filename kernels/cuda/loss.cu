// Loss, metrics and gradient in one pass. A thread writes only values that it alone reads, so the gradient
// may lie over the outputs.
#include "kernels/cuda/rows.cuh"
#include "kernels/cuda/totals.cuh"

struct Loss {
    Rows rows;
    const void *outputs, *targets;
    void *gradient; // may be null
    double *metrics;
    const StepValues *step;
    const float *scaler;
    int samples;
};

static Loss loss_of(const CudaCall *call, const Operands *data) {
    return {rows_of(call->op->in[LOSS_OUTPUTS]),
            data->in[LOSS_OUTPUTS],
            data->in[LOSS_TARGETS],
            data->out[0],
            static_cast<double *>(data->in[LOSS_METRICS]),
            data->step,
            floats(data->in[LOSS_SCALER]),
            call->op->in[LOSS_OUTPUTS]->shape.dims[0]};
}

// The totals are the loss, the number right, the number of labels, and the loss without smoothing.
template <class L> struct CrossEntropy {
    Loss loss;
    float smoothing;
    unsigned long long *confusion; // may be null

    DEVICE void add(unsigned piece, Totals<float> &sums) const {
        RowShare share = share_of(loss.rows, piece);
        unsigned label = share.end ? static_cast<const unsigned *>(loss.targets)[share.row] : 0;
        bool counts = int(label) >= 0;
        Largest largest = row_largest<L>(loss.outputs, share);
        float sum = row_exp_sum<L>(loss.outputs, share, largest.value),
              scale = loss_gradient_scale(loss.step, loss.scaler);
        for (unsigned k = share.first; k < share.end; k += share.team) {
            float below = largest.value - load_one<L>(loss.outputs, share.start + k);
            float wanted = (k == label ? 1 - smoothing : 0) + smoothing / float(loss.rows.width);
            sums.first += counts ? wanted * below : 0;
            sums.fourth += k == label ? below : 0;
            if (loss.gradient)
                store_one<L>(loss.gradient, share.start + k,
                             counts ? (expf(-below) / sum - wanted) * scale : 0);
        }
        if (share.first > 0 || !share.end || !counts)
            return;
        sums.third += 1;
        sums.first += logf(sum);
        sums.fourth += logf(sum);
        sums.second += unsigned(largest.place) == label ? 1 : 0;
        if (confusion) // whole numbers add up the same in any order
            atomicAdd(&confusion[label * loss.rows.width + unsigned(largest.place)], 1ULL);
    }

    DEVICE void finish(Totals<double> totals) const {
        loss.metrics[METRIC_SAMPLES] += loss.samples;
        loss.metrics[METRIC_TARGETS] += totals.third;
        loss.metrics[METRIC_LOSS] += totals.first;
        loss.metrics[METRIC_LOG_LOSS] += totals.fourth;
        loss.metrics[METRIC_CORRECT] += totals.second;
    }
};

static bool classify(const CudaCall *call, const Operands *data) {
    Loss loss = loss_of(call, data);
    return with_type(call->op->in[LOSS_OUTPUTS]->dtype, [&](auto layout) {
        CrossEntropy<decltype(layout)> job = {loss,
                                              float(attributes_of<LossAttributes>(call).label_smoothing),
                                              static_cast<unsigned long long *>(data->in[LOSS_CONFUSION])};
        return reduce_totals(call, job, divide_up(loss.rows.count, loss.rows.per_block()), data->workspace);
    });
}

const CudaKernel cross_entropy_kernel = {"cross_entropy", classify, prepare_totals};

// The totals are the squared and the absolute errors.
template <class L> struct Regression {
    Loss loss;
    const float *scaling; // [2, targets]
    bool squared;

    DEVICE void add(unsigned piece, Totals<float> &sums) const {
        unsigned at = piece * BLOCK + threadIdx.x, width = loss.rows.width;
        if (at >= loss.rows.count * width)
            return;
        float mean = scaling[at % width], std = scaling[width + at % width];
        float miss =
            load_one<L>(loss.outputs, at) - (static_cast<const float *>(loss.targets)[at] - mean) / std;
        float slope = squared ? 2 * miss : float((miss > 0) - (miss < 0)), error = fabsf(miss * std);
        sums.first += error * error;
        sums.second += error;
        if (loss.gradient)
            store_one<L>(loss.gradient, at,
                         slope * loss_gradient_scale(loss.step, loss.scaler) / float(width));
    }

    DEVICE void finish(Totals<double> totals) const {
        loss.metrics[METRIC_SAMPLES] += loss.samples;
        loss.metrics[METRIC_TARGETS] += loss.samples;
        loss.metrics[METRIC_SQUARED_ERROR] += totals.first / loss.rows.width;
        loss.metrics[METRIC_ABSOLUTE_ERROR] += totals.second / loss.rows.width;
        loss.metrics[METRIC_LOSS] += (squared ? totals.first : totals.second) / loss.rows.width;
    }
};

static bool regress(const CudaCall *call, const Operands *data) {
    const Tensor *outputs = call->op->in[LOSS_OUTPUTS];
    return with_type(outputs->dtype, [&](auto layout) {
        Regression<decltype(layout)> job = {loss_of(call, data), floats(data->in[LOSS_SCALING]),
                                            attributes_of<LossAttributes>(call).type == LOSS_MSE};
        return reduce_totals(call, job, divide_up(tensor_count(outputs), BLOCK), data->workspace);
    });
}

const CudaKernel regression_kernel = {"regression", regress, prepare_totals};
