// Loss, metrics and gradient in one pass. A thread writes only values that it alone reads, so the gradient
// may lie over the outputs.
#include "kernels/cuda/loss.cuh"

#include <float.h>

#include "kernels/cuda/rows.cuh"

// A team of threads for each row.
template <class L> struct CrossEntropy : Loss {
    Rows teams;

    DEVICE void add(unsigned piece, Totals<float> &totals) const {
        const RowShare whole = share_of(teams, piece);
        RowShare share = whole;
        share.end = min(whole.end, classes);
        const int label = share.end ? label_of(share.row) : -1;
        const Largest largest = row_largest<L>(outputs, share);
        const float sum = row_exp_sum<L>(outputs, share, largest.value), factor = scale();
        for (unsigned k = share.first; k < whole.end; k += share.team) {
            const float below = largest.value - load_one<L>(outputs, share.start + k);
            const float slope = add_logit(totals, k, label, below, expf(-below) / sum);
            if (gradient)
                store_one<L>(gradient, share.start + k, slope * factor);
        }
        if (share.first == 0)
            add_row(totals, label, largest.place, sum);
    }
};

static bool classify(const CudaCall *call, const Operands *data) {
    const Tensor *logits = call->op->in[LOSS_OUTPUTS];
    const Rows rows = rows_of(logits);
    return with_type(logits->dtype, [&](auto layout) {
        return reduce_totals(call, CrossEntropy<decltype(layout)>{loss_of(call->op, data), rows},
                             divide_up(rows.count, rows.per_block()), data->workspace);
    });
}

// The same with weights, a focal term, or targets that are fractions.
template <class L> struct WeightedCrossEntropy : Loss {
    Rows teams;
    bool is_soft;

    DEVICE float target_at(const RowShare &share, unsigned k, int label) const {
        return is_soft ? static_cast<const float *>(targets)[share.start + k] : int(k) == label ? 1 : 0;
    }

    DEVICE LossTerm term_at(const RowShare &share, unsigned k, int label, float log_p) const {
        const float wanted = target_at(share, k, label) * (1 - smoothing) + smoothing / float(classes);
        return label < 0 || wanted == 0
                   ? LossTerm{}
                   : class_term(wanted * sample_weight(share.row) * class_weight(k), log_p, focal);
    }

    DEVICE void add(unsigned piece, Totals<float> &totals) const {
        const RowShare share = share_of(teams, piece);
        const int likeliest = is_soft ? row_largest<Layout<float, 1>>(targets, share).place : 0;
        const int label = !share.end ? -1 : is_soft ? likeliest : label_of(share.row);
        const Largest largest = row_largest<L>(outputs, share);
        const float log_sum = logf(row_exp_sum<L>(outputs, share, largest.value));
        float pull = 0;
        for (unsigned k = share.first; k < share.end; k += share.team) {
            const float log_p = load_one<L>(outputs, share.start + k) - largest.value - log_sum;
            const LossTerm term = term_at(share, k, label, log_p);
            totals.first += term.loss;
            totals.fourth -= target_at(share, k, label) * log_p;
            pull += term.slope;
        }
        pull = team_sum(pull, share.team);
        for (unsigned k = share.first; gradient && k < share.end; k += share.team) {
            const float log_p = load_one<L>(outputs, share.start + k) - largest.value - log_sum;
            store_one<L>(gradient, share.start + k,
                         (expf(log_p) * pull - term_at(share, k, label, log_p).slope) * scale());
        }
        if (share.first == 0 && label >= 0)
            count_row(totals, label, largest.place,
                      sample_weight(share.row) * (is_soft ? 1 : class_weight(unsigned(label))));
    }
};

static bool classify_weighted(const CudaCall *call, const Operands *data) {
    const Tensor *logits = call->op->in[LOSS_OUTPUTS];
    const Rows rows = rows_of(logits);
    const bool is_soft = call->op->in[LOSS_TARGETS]->dtype != DTYPE_I32;
    return with_type(logits->dtype, [&](auto layout) {
        return reduce_totals(call,
                             WeightedCrossEntropy<decltype(layout)>{loss_of(call->op, data), rows, is_soft},
                             divide_up(rows.count, rows.per_block()), data->workspace);
    });
}

template <class L> struct EachValue : Loss {
    DEVICE void add(unsigned piece, Totals<float> &totals) const {
        const unsigned at = piece * BLOCK + threadIdx.x;
        if (at >= rows * width)
            return;
        const float slope = add_value(totals, at, load_one<L>(outputs, at));
        if (gradient)
            store_one<L>(gradient, at, slope);
    }
};

static bool compare_values(const CudaCall *call, const Operands *data) {
    const Tensor *outputs = call->op->in[LOSS_OUTPUTS];
    return with_type(outputs->dtype, [&](auto layout) {
        return reduce_totals(call, EachValue<decltype(layout)>{loss_of(call->op, data)},
                             divide_up(tensor_count(outputs), BLOCK), data->workspace);
    });
}

const CudaKernel cross_entropy_kernel = {"cross_entropy", classify, prepare_totals};
const CudaKernel weighted_cross_entropy_kernel = {"weighted_cross_entropy", classify_weighted,
                                                  prepare_totals};
const CudaKernel binary_cross_entropy_kernel = {"binary_cross_entropy", compare_values, prepare_totals};
const CudaKernel regression_kernel = {"regression", compare_values, prepare_totals};

static int match_many_values(const Device *, OpSpan rest) {
    return tensor_count(rest.ops->in[LOSS_OUTPUTS]) > 4 * BLOCK;
}

const CudaKernel cross_entropy_at_once_kernel = {"cross_entropy", classify,     prepare_totals,
                                                 nullptr,         "one launch", match_many_values};
const CudaKernel regression_at_once_kernel = {"regression", compare_values, prepare_totals,
                                              nullptr,      "one launch",   match_many_values};

// A softmax's largest logit, and the sum of exponentials below it.
struct Peak {
    Largest largest;
    float sum;
};

// The result is in every thread.
DEVICE Peak block_peak(Peak own) {
    __shared__ Peak warps[BLOCK / WARP];
    Peak warp = own;
    warp.largest.meet_team(WARP);
    warp.sum = team_sum(own.sum * __expf(own.largest.value - warp.largest.value), WARP);
    __syncthreads(); // the row before may still be reading
    if (threadIdx.x % WARP == 0)
        warps[threadIdx.x / WARP] = warp;
    __syncthreads();
    Peak all = {warp.largest, 0};
    for (const Peak &other : warps)
        all.largest.meet(other.largest);
    for (const Peak &other : warps)
        all.sum += other.sum * __expf(other.largest.value - all.largest.value);
    return all;
}

// A whole block for each row of a large vocabulary, which it reads twice and not three times.
template <class L> struct WideCrossEntropy : Loss {
    DEVICE Peak peak_of(unsigned start) const {
        Peak peak = {{-FLT_MAX, 0}, 0};
        for (unsigned k = threadIdx.x * L::lanes; k < classes; k += BLOCK * L::lanes) {
            const Floats<L> logits = load<L>(outputs, start + k);
            const float before = peak.largest.value;
            for (unsigned i = 0; i < L::lanes; i++)
                if (k + i < classes && logits.lane[i] > peak.largest.value)
                    peak.largest = {logits.lane[i], int(k + i)};
            peak.sum *= __expf(before - peak.largest.value);
            for (unsigned i = 0; i < L::lanes; i++)
                peak.sum += k + i < classes ? __expf(logits.lane[i] - peak.largest.value) : 0;
        }
        return block_peak(peak);
    }

    DEVICE void add(unsigned row, Totals<float> &totals) const {
        const unsigned start = row * width;
        const int label = label_of(row);
        const Peak peak = peak_of(start);
        const float share = 1 / peak.sum, factor = scale();
        for (unsigned k = threadIdx.x * L::lanes; k < width; k += BLOCK * L::lanes) {
            Floats<L> values = load<L>(outputs, start + k);
            for (unsigned i = 0; i < L::lanes; i++) {
                const float below = peak.largest.value - values.lane[i];
                values.lane[i] = add_logit(totals, k + i, label, below, __expf(-below) * share) * factor;
            }
            if (gradient)
                store<L>(gradient, start + k, values);
        }
        if (threadIdx.x == 0)
            add_row(totals, label, peak.largest.place, peak.sum);
    }
};

static bool classify_wide(const CudaCall *call, const Operands *data) {
    const Loss loss = loss_of(call->op, data);
    return with_wide_layout(call->op->in[LOSS_OUTPUTS]->dtype, [&](auto layout) {
        return reduce_totals(call, WideCrossEntropy<decltype(layout)>{loss}, loss.rows, data->workspace);
    });
}

static int match_many_classes(const Device *, OpSpan rest) {
    const Tensor *logits = rest.ops->in[LOSS_OUTPUTS];
    return has_wide_rows(logits) && tensor_width(logits) >= 2 * int(BLOCK);
}

const CudaKernel cross_entropy_wide_kernel = {"cross_entropy", classify_wide,          prepare_totals,
                                              nullptr,         "a block for each row", match_many_classes};
