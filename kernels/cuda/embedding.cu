#include "kernels/cuda/launch.cuh"

template <class L>
KERNEL look_up(WeightDropout dropout, bool training, const StepValues *step, const int32_t *tokens,
               const float *weight, unsigned size, unsigned count, void *y) {
    unsigned at = thread_number() * L::lanes;
    if (at >= count)
        return;
    int32_t token = int32_t(token_at(tokens, at / size));
    float factor = mask_factor(weight_mask(dropout, training, step), token);
    Floats<L> values = token >= 0 ? load<Wide<L>>(weight, unsigned(token) * size + at % size) : Floats<L>{};
    for (float &value : values.lane)
        value *= factor;
    store<L>(y, at, values);
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Tensor *y = call->op->out[0];
    unsigned size = unsigned(tensor_width(y)), count = unsigned(tensor_count(y));
    return with_layout(y->dtype, size, [&](auto layout) {
        using L = decltype(layout);
        return launch_each(call, look_up<L>, count / L::lanes, attributes_of<WeightDropout>(call),
                           call->op->training, data->step,
                           static_cast<const int32_t *>(data->in[EMBEDDING_TOKENS]),
                           floats(data->in[EMBEDDING_WEIGHT]), size, count, data->out[0]);
    });
}

const CudaKernel embedding_kernel = {"embedding", forward};

// Words are dealt to the blocks down the grid, whose number is a power of two, and a block is one warp with
// WARP columns. It goes through all the tokens in order, so each sum has one writer and one order, and the
// work does not grow with the vocabulary.
template <class L>
KERNEL sum_words(WeightDropout dropout, const StepValues *step, const int32_t *tokens, unsigned rows,
                 const void *dy, unsigned size, float *gradients) {
    const WeightMask mask = weight_mask(dropout, true, step);
    unsigned column = blockIdx.x * WARP + threadIdx.x;
    for (unsigned first = 0; first < rows; first += WARP) {
        int32_t seen = first + threadIdx.x < rows ? int32_t(token_at(tokens, first + threadIdx.x)) : -1;
        unsigned own =
            __ballot_sync(WHOLE_WARP, seen >= 0 && (unsigned(seen) & (gridDim.y - 1)) == blockIdx.y);
        for (; own && column < size; own &= own - 1) {
            unsigned row = first + unsigned(__ffs(int(own))) - 1, token = unsigned(token_at(tokens, row));
            gradients[token * size + column] +=
                load_one<L>(dy, row * size + column) * mask_factor(mask, token);
        }
    }
}

static bool backward(const CudaCall *call, const Operands *data) {
    constexpr unsigned MOST_SHARES = 256, ROWS_FOR_A_SHARE = 16;
    const Tensor *dy = call->op->in[EMBEDDING_BACKWARD_DY];
    unsigned rows = unsigned(tensor_rows(dy)), size = unsigned(tensor_width(dy)), shares = 1;
    while (shares < MOST_SHARES && shares * ROWS_FOR_A_SHARE < rows)
        shares *= 2;
    float *gradients = floats(data->out[EMBEDDING_WEIGHT]);
    if (!call->op->accumulate && !cuda_clear(call, gradients, tensor_bytes(call->op->out[EMBEDDING_WEIGHT])))
        return false;
    return with_type(dy->dtype, [&](auto layout) {
        return launch(call, sum_words<decltype(layout)>, dim3(unsigned(divide_up(size, WARP)), shares),
                      dim3(WARP), attributes_of<WeightDropout>(call), data->step,
                      static_cast<const int32_t *>(data->in[EMBEDDING_BACKWARD_TOKENS]), rows,
                      data->in[EMBEDDING_BACKWARD_DY], size, gradients);
    });
}

const CudaKernel embedding_backward_kernel = {"embedding_backward", backward};
