#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/epilogue.cuh"

struct Members {
    unsigned count, width;
    const StepValues *step; // null unless training

    // Where the factor for a value lies.
    DEVICE unsigned factor_at(unsigned at) const {
        const unsigned first = step ? unsigned(first_member(step, int(count))) : 0;
        return (first + at / width) % count * width + at % width;
    }
};

static Members members_of(const Op *op, const StepValues *step) {
    const Tensor *factors = op->in[MEMBER_FACTORS];
    return {unsigned(tensor_rows(factors)), unsigned(tensor_width(factors)), op->training ? step : nullptr};
}

// Each row of x gives `copies` rows.
template <class L>
KERNEL scale_members(Members members, const void *x, const float *factors, unsigned copies, unsigned count,
                     Epilogue epilogue) {
    const unsigned at = thread_number() * L::lanes, width = members.width;
    if (at >= count)
        return;
    const Floats<L> own = load<Wide<L>>(factors, members.factor_at(at));
    Floats<L> values = load<L>(x, at / width / copies * width + at % width);
    for (unsigned i = 0; i < L::lanes; i++)
        values.lane[i] *= own.lane[i];
    epilogue_store<L>(epilogue, at, values);
}

static bool scale(const CudaCall *call, const Operands *data) {
    const Tensor *x = call->op->in[0], *y = call->op->out[0];
    const unsigned count = unsigned(tensor_count(y));
    return with_layout(y->dtype, tensor_width(y), [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, scale_members<L>, count / L::lanes, members_of(call->op, data->step),
                           data->in[0], floats(data->in[MEMBER_FACTORS]), unsigned(count / tensor_count(x)),
                           count, epilogue_of(call, data));
    });
}

const CudaKernel member_scale_kernel = {"member_scale", scale};

// dy as rows of one sample for each member, so that a column has one factor. The last row may be short.
static Tensor by_rounds(const Op *op) {
    const int64_t factors = tensor_count(op->in[MEMBER_FACTORS]);
    return {{2, {int(divide_up(tensor_count(op->in[0]), factors)), int(factors)}}, op->in[0]->dtype};
}

template <class L> struct FactorGradient {
    Members members;
    const void *dy, *x;
    unsigned count;
    Gradient factors;

    DEVICE void add(unsigned at, unsigned, Floats<L> &, Floats<L> &products) const {
        for (unsigned i = 0; i < L::lanes; i++)
            products.lane[i] += at + i < count ? load_one<L>(dy, at + i) * load_one<L>(x, at + i) : 0;
    }

    DEVICE void finish(unsigned column, double, double product) const {
        factors.store<L>(members.factor_at(column), product);
    }
};

static bool prepare_backward(CudaCall *call) {
    const Tensor rounds = by_rounds(call->op);
    workspace_reserve(call, column_grid(call, &rounds).workspace_bytes());
    return true;
}

static bool factor_gradient(const CudaCall *call, const Operands *data) {
    const Op *op = call->op;
    const Tensor rounds = by_rounds(op);
    return with_layout(rounds.dtype, tensor_width(&rounds), [&](auto layout) {
        using L = decltype(layout);
        const FactorGradient<L> job = {members_of(op, data->step), data->in[0], data->in[MEMBER_BACKWARD_X],
                                       unsigned(tensor_count(op->in[0])),
                                       gradient_of(op, data, MEMBER_FACTORS)};
        return reduce_columns<L>(call, column_grid(call, &rounds), job, data->workspace);
    });
}

// The gradient of x goes last, because it may overwrite dy.
static bool backward(const CudaCall *call, const Operands *data) {
    return (!data->out[MEMBER_FACTORS] || factor_gradient(call, data)) &&
           (!data->out[MEMBER_X] || scale(call, data));
}

const CudaKernel member_scale_backward_kernel = {"member_scale_backward", backward, prepare_backward};
