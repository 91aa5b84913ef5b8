// A thread writes only values that it alone reads, so both directions may work in place.
#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/rows.cuh"

template <class L>
KERNEL normalise_rows(Rows rows, float eps, const void *x, const float *weight, const float *bias,
                      float *saved, Epilogue epilogue) {
    RowShare share = share_of(rows, blockIdx.x);
    float sum = 0, squares = 0;
    for (unsigned k = share.first; k < share.end; k += share.team)
        sum += load_one<L>(x, share.start + k);
    float mean = team_sum(sum, share.team) / float(rows.width);
    for (unsigned k = share.first; k < share.end; k += share.team) {
        float distance = load_one<L>(x, share.start + k) - mean;
        squares += distance * distance;
    }
    float inverse_std = 1 / sqrtf(team_sum(squares, share.team) / float(rows.width) + eps);
    for (unsigned k = share.first; k < share.end; k += share.team)
        epilogue_store<L>(epilogue, share.start + k,
                          {{(load_one<L>(x, share.start + k) - mean) * inverse_std * weight[k] + bias[k]}});
    if (saved && share.end && share.first == 0) {
        saved[2 * share.row] = mean;
        saved[2 * share.row + 1] = inverse_std;
    }
}

static bool forward(const CudaCall *call, const Operands *data) {
    Rows rows = rows_of(call->op->in[NORM_X]);
    return with_type(call->op->in[NORM_X]->dtype, [&](auto layout) {
        return launch_each(call, normalise_rows<decltype(layout)>, int64_t(rows.count) * rows.team, rows,
                           attributes_of<LayerNormAttributes>(call).eps, data->in[NORM_X],
                           floats(data->in[NORM_WEIGHT]), floats(data->in[NORM_BIAS]),
                           floats(data->out[NORM_SAVED]), epilogue_of(call, data));
    });
}

template <class L>
KERNEL differentiate_rows(Rows rows, const void *dy, const void *x, const float *weight, const float *saved,
                          Epilogue epilogue) {
    RowShare share = share_of(rows, blockIdx.x);
    float mean = share.end ? saved[2 * share.row] : 0, inverse_std = share.end ? saved[2 * share.row + 1] : 0;
    float sum = 0, product = 0;
    for (unsigned k = share.first; k < share.end; k += share.team) {
        float slope = load_one<L>(dy, share.start + k) * weight[k];
        sum += slope;
        product += slope * (load_one<L>(x, share.start + k) - mean);
    }
    float offset = team_sum(sum, share.team) / float(rows.width);
    float tilt = team_sum(product, share.team) * inverse_std * inverse_std / float(rows.width);
    for (unsigned k = share.first; k < share.end; k += share.team) {
        float slope = load_one<L>(dy, share.start + k) * weight[k] - offset -
                      (load_one<L>(x, share.start + k) - mean) * tilt;
        epilogue_store<L>(epilogue, share.start + k, {{slope * inverse_std}});
    }
}

template <class L> struct RowNormGradients {
    const void *dy, *x;
    const float *saved;
    float *dweight, *dbias;
    unsigned width;
    bool accumulate;

    DEVICE void add(unsigned at, unsigned, Floats<L> &sums, Floats<L> &products) const {
        Floats<L> slopes = load<L>(dy, at), values = load<L>(x, at);
        float mean = saved[at / width * 2], inverse_std = saved[at / width * 2 + 1];
        for (unsigned i = 0; i < L::lanes; i++) {
            sums.lane[i] += slopes.lane[i];
            products.lane[i] += slopes.lane[i] * (values.lane[i] - mean) * inverse_std;
        }
    }

    DEVICE void finish(unsigned column, double sum, double product) const {
        store_gradient(dbias, column, sum, accumulate);
        store_gradient(dweight, column, product, accumulate);
    }
};

static bool prepare_backward(CudaCall *call) {
    workspace_reserve(call, column_grid(call->op->in[NORM_BACKWARD_DY]).workspace_bytes());
    return true;
}

static bool parameter_gradients(const CudaCall *call, const Operands *data) {
    const Tensor *dy = call->op->in[NORM_BACKWARD_DY];
    return with_layout(dy->dtype, tensor_width(dy), [&](auto layout) {
        using L = decltype(layout);
        RowNormGradients<L> job = {data->in[NORM_BACKWARD_DY],
                                   data->in[NORM_BACKWARD_X],
                                   floats(data->in[NORM_BACKWARD_SAVED]),
                                   floats(data->out[NORM_WEIGHT]),
                                   floats(data->out[NORM_BIAS]),
                                   unsigned(tensor_width(dy)),
                                   call->op->accumulate};
        return reduce_columns<L>(call, column_grid(dy), job, data->workspace);
    });
}

static bool backward(const CudaCall *call, const Operands *data) {
    const Tensor *dy = call->op->in[NORM_BACKWARD_DY];
    Rows rows = rows_of(dy);
    if ((data->out[NORM_WEIGHT] || data->out[NORM_BIAS]) && !parameter_gradients(call, data))
        return false;
    return !data->out[NORM_X] || with_type(dy->dtype, [&](auto layout) {
        return launch_each(call, differentiate_rows<decltype(layout)>, int64_t(rows.count) * rows.team, rows,
                           data->in[NORM_BACKWARD_DY], data->in[NORM_BACKWARD_X],
                           floats(data->in[NORM_BACKWARD_WEIGHT]), floats(data->in[NORM_BACKWARD_SAVED]),
                           epilogue_of(call, data));
    });
}

const CudaKernel layer_norm_kernel = {"layer_norm", forward};
const CudaKernel layer_norm_backward_kernel = {"layer_norm_backward", backward, prepare_backward};
