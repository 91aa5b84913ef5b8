// A thread takes one Layout's worth of the joined tensor, which never straddles the two parts.
#include "kernels/cuda/epilogue.cuh"

struct Parts {
    unsigned first, width, count; // the first part's width, and the whole's width and values

    DEVICE bool in_first(unsigned at) const {
        return at % width < first;
    }

    DEVICE unsigned index_in_part(unsigned at) const {
        return in_first(at) ? at / width * first + at % width : at - (at / width + 1) * first;
    }

    // A power of two divides this just where it divides both widths.
    unsigned common_run() const {
        return first | width;
    }
};

static Parts parts_of(const Tensor *whole, int first) {
    return {unsigned(first), unsigned(tensor_width(whole)), unsigned(tensor_count(whole))};
}

template <class L> KERNEL join(Parts parts, const void *a, const void *b, Epilogue epilogue) {
    unsigned at = thread_number() * L::lanes;
    if (at < parts.count)
        epilogue_store<L>(epilogue, at, load<L>(parts.in_first(at) ? a : b, parts.index_in_part(at)));
}

static bool forward(const CudaCall *call, const Operands *data) {
    Parts parts = parts_of(call->op->out[0], tensor_width(call->op->in[0]));
    return with_layout(call->op->in[0]->dtype, parts.common_run(), [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, join<L>, parts.count / L::lanes, parts, data->in[0], data->in[1],
                           epilogue_of(call, data));
    });
}

const CudaKernel concat_kernel = {"concat", forward};

template <class L> KERNEL split(Parts parts, const void *dy, Epilogue da, void *db) {
    unsigned at = thread_number() * L::lanes;
    if (at >= parts.count)
        return;
    if (parts.in_first(at) && da.out)
        epilogue_store<L>(da, parts.index_in_part(at), load<L>(dy, at));
    else if (!parts.in_first(at) && db)
        store<L>(db, parts.index_in_part(at), load<L>(dy, at));
}

static bool backward(const CudaCall *call, const Operands *data) {
    const Op *op = call->op;
    Parts parts = parts_of(op->in[0], concat_first_width(op));
    return with_layout(op->in[0]->dtype, parts.common_run(), [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, split<L>, parts.count / L::lanes, parts, data->in[0],
                           epilogue_of(call, data), data->out[1]);
    });
}

const CudaKernel concat_backward_kernel = {"concat_backward", backward};
