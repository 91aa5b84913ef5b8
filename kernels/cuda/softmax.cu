// A thread writes only values that it alone reads, so both directions may work in place.
#include "kernels/cuda/rows.cuh"

template <class L> KERNEL softmax(Rows rows, const void *x, void *y) {
    RowShare share = share_of(rows, blockIdx.x);
    float largest = row_largest<L>(x, share).value, sum = row_exp_sum<L>(x, share, largest);
    for (unsigned k = share.first; k < share.end; k += share.team)
        store_one<L>(y, share.start + k, expf(load_one<L>(x, share.start + k) - largest) / sum);
}

template <class L> KERNEL softmax_gradient(Rows rows, const void *dy, const void *y, void *dx) {
    RowShare share = share_of(rows, blockIdx.x);
    float expected = 0;
    for (unsigned at = share.start + share.first; at < share.start + share.end; at += share.team)
        expected += load_one<L>(dy, at) * load_one<L>(y, at);
    expected = team_sum(expected, share.team);
    for (unsigned at = share.start + share.first; at < share.start + share.end; at += share.team)
        store_one<L>(dx, at, load_one<L>(y, at) * (load_one<L>(dy, at) - expected));
}

static bool forward(const CudaCall *call, const Operands *data) {
    Rows rows = rows_of(call->op->in[0]);
    return with_type(call->op->in[0]->dtype, [&](auto layout) {
        return launch_each(call, softmax<decltype(layout)>, int64_t(rows.count) * rows.team, rows,
                           data->in[0], data->out[0]);
    });
}

static bool backward(const CudaCall *call, const Operands *data) {
    Rows rows = rows_of(call->op->in[0]);
    return with_type(call->op->in[0]->dtype, [&](auto layout) {
        return launch_each(call, softmax_gradient<decltype(layout)>, int64_t(rows.count) * rows.team, rows,
                           data->in[SOFTMAX_BACKWARD_DY], data->in[SOFTMAX_BACKWARD_Y], data->out[0]);
    });
}

const CudaKernel softmax_kernel = {"softmax", forward};
const CudaKernel softmax_backward_kernel = {"softmax_backward", backward};
