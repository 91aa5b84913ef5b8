// A thread writes only values that it alone reads, so both directions may work in place.
#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/rows.cuh"

// The plain kernels take single values, and the candidates 16 bytes at a time.
template <class Function> static bool with_rows(const CudaCall *call, Function function) {
    const Tensor *x = call->op->in[0];
    return with_layout(x->dtype, is_candidate(call) ? tensor_width(x) : 1,
                       [&](auto layout) { return function(layout, rows_of(x, decltype(layout)::lanes)); });
}

template <class L>
KERNEL normalise_rows(Rows rows, LayerNormAttributes norm, const void *x, const float *weight,
                      const float *bias, float *saved, Epilogue epilogue) {
    const RowShare share = share_of(rows, blockIdx.x);
    const float width = float(rows.width * L::lanes);
    float sum = 0, squares = 0;
    for (unsigned k = share.first; !norm.is_rms && k < share.end; k += share.team)
        for (float value : load<L>(x, (share.start + k) * L::lanes).lane)
            sum += value;
    const float mean = norm.is_rms ? 0 : team_sum(sum, share.team) / width;
    for (unsigned k = share.first; k < share.end; k += share.team)
        for (float value : load<L>(x, (share.start + k) * L::lanes).lane)
            squares += (value - mean) * (value - mean);
    const float inverse_std = 1 / sqrtf(team_sum(squares, share.team) / width + norm.eps);
    for (unsigned k = share.first; k < share.end; k += share.team) {
        const Floats<L> weights = load<Wide<L>>(weight, k * L::lanes),
                        biases = bias ? load<Wide<L>>(bias, k * L::lanes) : Floats<L>{};
        Floats<L> values = load<L>(x, (share.start + k) * L::lanes);
        for (unsigned i = 0; i < L::lanes; i++)
            values.lane[i] = (values.lane[i] - mean) * inverse_std * weights.lane[i] + biases.lane[i];
        epilogue_store<L>(epilogue, (share.start + k) * L::lanes, values);
    }
    if (saved && share.end && share.first == 0) {
        saved[2 * share.row] = mean;
        saved[2 * share.row + 1] = inverse_std;
    }
}

static bool forward(const CudaCall *call, const Operands *data) {
    return with_rows(call, [&](auto layout, Rows rows) {
        return launch_each(call, normalise_rows<decltype(layout)>, int64_t(rows.count) * rows.team, rows,
                           attributes_of<LayerNormAttributes>(call), data->in[NORM_X],
                           floats(data->in[NORM_WEIGHT]), floats(data->in[NORM_BIAS]),
                           floats(data->out[NORM_SAVED]), epilogue_of(call, data));
    });
}

template <class L>
DEVICE Floats<L> load_weighted(const void *dy, const float *weight, unsigned row_start, unsigned k) {
    const Floats<L> weights = load<Wide<L>>(weight, k * L::lanes);
    Floats<L> slopes = load<L>(dy, (row_start + k) * L::lanes);
    for (unsigned i = 0; i < L::lanes; i++)
        slopes.lane[i] *= weights.lane[i];
    return slopes;
}

template <class L>
KERNEL differentiate_rows(Rows rows, bool is_rms, const void *dy, const void *x, const float *weight,
                          const float *saved, Epilogue epilogue) {
    const RowShare share = share_of(rows, blockIdx.x);
    const float width = float(rows.width * L::lanes);
    const float mean = share.end ? saved[2 * share.row] : 0,
                inverse_std = share.end ? saved[2 * share.row + 1] : 0;
    float sum = 0, product = 0;
    for (unsigned k = share.first; k < share.end; k += share.team) {
        const Floats<L> slopes = load_weighted<L>(dy, weight, share.start, k),
                        values = load<L>(x, (share.start + k) * L::lanes);
        for (unsigned i = 0; i < L::lanes; i++) {
            sum += slopes.lane[i];
            product += slopes.lane[i] * (values.lane[i] - mean);
        }
    }
    const float offset = is_rms ? 0 : team_sum(sum, share.team) / width;
    const float tilt = team_sum(product, share.team) * inverse_std * inverse_std / width;
    for (unsigned k = share.first; k < share.end; k += share.team) {
        const Floats<L> values = load<L>(x, (share.start + k) * L::lanes);
        Floats<L> slopes = load_weighted<L>(dy, weight, share.start, k);
        for (unsigned i = 0; i < L::lanes; i++)
            slopes.lane[i] = (slopes.lane[i] - offset - (values.lane[i] - mean) * tilt) * inverse_std;
        epilogue_store<L>(epilogue, (share.start + k) * L::lanes, slopes);
    }
}

template <class L> struct RowNormGradients {
    const void *dy, *x;
    const float *saved;
    Gradient weight, bias;
    unsigned width;

    DEVICE void add(unsigned at, unsigned, Floats<L> &sums, Floats<L> &products) const {
        Floats<L> slopes = load<L>(dy, at), values = load<L>(x, at);
        float mean = saved[at / width * 2], inverse_std = saved[at / width * 2 + 1];
        for (unsigned i = 0; i < L::lanes; i++) {
            sums.lane[i] += slopes.lane[i];
            products.lane[i] += slopes.lane[i] * (values.lane[i] - mean) * inverse_std;
        }
    }

    DEVICE void finish(unsigned column, double sum, double product) const {
        bias.store<L>(column, sum);
        weight.store<L>(column, product);
    }
};

static bool parameter_gradients(const CudaCall *call, const Operands *data) {
    const Tensor *dy = call->op->in[NORM_BACKWARD_DY];
    return with_layout(dy->dtype, tensor_width(dy), [&](auto layout) {
        using L = decltype(layout);
        RowNormGradients<L> job = {data->in[NORM_BACKWARD_DY],
                                   data->in[NORM_BACKWARD_X],
                                   floats(data->in[NORM_BACKWARD_SAVED]),
                                   gradient_of(call->op, data, NORM_WEIGHT),
                                   gradient_of(call->op, data, NORM_BIAS),
                                   unsigned(tensor_width(dy))};
        return reduce_columns<L>(call, column_grid(call, dy), job, data->workspace);
    });
}

static bool backward(const CudaCall *call, const Operands *data) {
    if ((data->out[NORM_WEIGHT] || data->out[NORM_BIAS]) && !parameter_gradients(call, data))
        return false;
    return !data->out[NORM_X] || with_rows(call, [&](auto layout, Rows rows) {
        return launch_each(call, differentiate_rows<decltype(layout)>, int64_t(rows.count) * rows.team, rows,
                           attributes_of<LayerNormAttributes>(call).is_rms, data->in[NORM_BACKWARD_DY],
                           data->in[NORM_BACKWARD_X], floats(data->in[NORM_BACKWARD_WEIGHT]),
                           floats(data->in[NORM_BACKWARD_SAVED]), epilogue_of(call, data));
    });
}

const CudaKernel layer_norm_kernel = {"layer_norm", forward};
const CudaKernel layer_norm_backward_kernel = {"layer_norm_backward", backward, prepare_columns};

const CudaKernel layer_norm_wide_kernel = {"layer_norm", forward,      nullptr,
                                           nullptr,      "wide loads", match_one_launch};
const CudaKernel layer_norm_backward_wide_kernel = {
    "layer_norm_backward", backward,         prepare_columns, nullptr,
    "wide loads",          match_one_launch, COLUMN_VARIANTS};
