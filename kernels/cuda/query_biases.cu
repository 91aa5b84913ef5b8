// Threads are counted over x. What goes with x[at] lies in y at `2 * at - column`, and `width` further on.
#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/epilogue.cuh"

template <class L>
KERNEL add_biases(const void *x, const float *u, const float *v, unsigned width, unsigned count, void *y) {
    const unsigned at = thread_number() * L::lanes, column = at % width;
    if (at >= count)
        return;
    store<L>(y, 2 * at - column, load_biased<L>(x, u, at, column));
    store<L>(y, 2 * at - column + width, load_biased<L>(x, v, at, column));
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Tensor *x = call->op->in[QUERY_X];
    const unsigned width = unsigned(tensor_width(x)), count = unsigned(tensor_count(x));
    return with_layout(x->dtype, width, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, add_biases<L>, count / L::lanes, data->in[QUERY_X],
                           floats(data->in[QUERY_U]), floats(data->in[QUERY_V]), width, count, data->out[0]);
    });
}

const CudaKernel query_biases_kernel = {"query_biases", forward};

// The two sums down a column are the two biases' gradients, and dx is made on the way.
template <class L> struct QueryGradients {
    const void *dy;
    unsigned width;
    void *dx; // may be null
    Gradient du, dv;

    DEVICE void add(unsigned at, unsigned column, Floats<L> &u_sums, Floats<L> &v_sums) const {
        const Floats<L> from_keys = load<L>(dy, 2 * at - column);
        const Floats<L> from_positions = load<L>(dy, 2 * at - column + width);
        Floats<L> both;
        for (unsigned i = 0; i < L::lanes; i++) {
            u_sums.lane[i] += from_keys.lane[i];
            v_sums.lane[i] += from_positions.lane[i];
            both.lane[i] = from_keys.lane[i] + from_positions.lane[i];
        }
        if (dx)
            store<L>(dx, at, both);
    }

    DEVICE void finish(unsigned column, double u_sum, double v_sum) const {
        du.store<L>(column, u_sum);
        dv.store<L>(column, v_sum);
    }
};

static ColumnGrid grid_of(const CudaCall *call) {
    Tensor x = tensor_like(call->op->in[0]);
    x.shape.dims[2] /= 2;
    return column_grid(call, &x);
}

static bool prepare_backward(CudaCall *call) {
    call->workspace_bytes = grid_of(call).workspace_bytes();
    return true;
}

static bool backward(const CudaCall *call, const Operands *data) {
    const ColumnGrid grid = grid_of(call);
    return with_layout(call->op->in[0]->dtype, grid.width, [&](auto layout) {
        using L = decltype(layout);
        const QueryGradients<L> job = {data->in[0], grid.width, data->out[QUERY_X],
                                       gradient_of(call->op, data, QUERY_U),
                                       gradient_of(call->op, data, QUERY_V)};
        return reduce_columns<L>(call, grid, job, data->workspace);
    });
}

const CudaKernel query_biases_backward_kernel = {"query_biases_backward", backward, prepare_backward};
