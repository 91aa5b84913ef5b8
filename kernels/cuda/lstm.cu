// Each step is one cuBLAS product and one kernel with a thread for each unit of each sample.
#include "kernels/cuda/lstm.cuh"

#include "kernels/cuda/product.h"

// In the workspace. Each part has room for floats.
struct Offsets {
    int64_t weight, factors, products, c, end;
};

static Offsets offsets_of(const Op *op) {
    const int64_t state =
        int64_t(op->in[0]->shape.dims[0]) * tensor_width(op->in[LSTM_WEIGHT]) * int64_t(sizeof(float));
    CudaCall room = {};
    return {workspace_reserve(&room, tensor_bytes(op->in[LSTM_WEIGHT])),
            workspace_reserve(&room, GATES * state), workspace_reserve(&room, GATES * state),
            workspace_reserve(&room, state), room.workspace_bytes};
}

Recurrence recurrence_of(const CudaCall *call, const Operands *data) {
    const Op *op = call->op;
    const Offsets offsets = offsets_of(op);
    char *workspace = static_cast<char *>(data->workspace);
    return {attributes_of<LstmAttributes>(call),
            op->training,
            unsigned(op->in[0]->shape.dims[0]),
            unsigned(op->in[0]->shape.dims[1]),
            unsigned(tensor_width(op->in[LSTM_WEIGHT])),
            data->step,
            static_cast<const int32_t *>(data->in[LSTM_LENGTHS]),
            workspace + offsets.weight,
            workspace + offsets.factors,
            floats(workspace + offsets.products),
            floats(workspace + offsets.c)};
}

template <class L> KERNEL stage_weights(Recurrence all, const float *weight) {
    unsigned at = thread_number();
    if (at < all.weights())
        store_one<L>(all.weight, at, weight[at] * all.kept(at));
}

// products = factors * weight, which is transposed on the way forward.
static bool multiply_step(const CudaCall *call, const Recurrence &all, bool forward) {
    int units = int(all.units), depth = forward ? units : GATES * units;
    return cuda_multiply(call, {int(all.samples),
                                forward ? GATES * units : units,
                                depth,
                                {all.factors, depth, false},
                                {all.weight, units, forward},
                                all.products,
                                call->op->in[0]->dtype,
                                DTYPE_F32,
                                false});
}

template <class L> KERNEL start_cells(Recurrence all, const float *carried) {
    if (thread_number() < all.cells())
        start_cell<L>(all, carried, thread_number());
}

template <class L> KERNEL update_cells(Recurrence all, Forward with, unsigned step) {
    const unsigned at = thread_number();
    if (at >= all.cells())
        return;
    float products[GATES];
    for (unsigned gate = 0; gate < GATES; gate++)
        products[gate] = all.products[(at / all.units * GATES + gate) * all.units + at % all.units];
    update_cell<L>(all, with, at, step, products, all.factors, all.factors);
}

bool lstm_prepare(CudaCall *call) {
    call->algorithm = is_candidate(call) ? call->algorithm : "cuBLAS";
    call->workspace_bytes = offsets_of(call->op).end;
    return true;
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Recurrence all = recurrence_of(call, data);
    const Forward with = forward_of(data);
    return with_type(call->op->in[LSTM_X]->dtype, [&](auto layout) {
        using L = decltype(layout);
        bool ok = launch_each(call, stage_weights<L>, all.weights(), all, floats(data->in[LSTM_WEIGHT])) &&
                  launch_each(call, start_cells<L>, all.cells(), all, with.carried);
        for (unsigned step = 0; ok && step < all.time; step++)
            ok = multiply_step(call, all, true) &&
                 launch_each(call, update_cells<L>, all.cells(), all, with, step);
        return ok;
    });
}

const CudaKernel lstm_kernel = {"lstm", forward, lstm_prepare};

template <class L> KERNEL differentiate_cells(Recurrence all, Backward with, unsigned step) {
    const unsigned at = thread_number();
    if (at < all.cells())
        differentiate_cell<L>(all, with, at, step, all.products[at], all.factors);
}

static KERNEL mask_gradient(Recurrence all, float *gradients, bool accumulate) {
    unsigned at = thread_number();
    if (at < all.weights())
        gradients[at] =
            static_cast<const float *>(all.weight)[at] * all.kept(at) + (accumulate ? gradients[at] : 0);
}

static Tensor slopes_like(const Op *op) {
    Tensor slopes = tensor_like(op->in[LSTM_BACKWARD_DY]);
    slopes.shape.dims[2] *= GATES;
    return slopes;
}

// The slopes come last in the workspace, where the op has no output for them.
static int64_t slopes_offset(const CudaCall *call) {
    const Tensor slopes = slopes_like(call->op);
    CudaCall room = {};
    workspace_reserve(&room, max64(offsets_of(call->op).end, cuda_bias_gradient_bytes(call, &slopes)));
    return room.workspace_bytes;
}

bool lstm_prepare_backward(CudaCall *call) {
    const Tensor slopes = slopes_like(call->op);
    call->algorithm = is_candidate(call) ? call->algorithm : "cuBLAS";
    call->workspace_bytes = slopes_offset(call) + (call->op->out[LSTM_X] ? 0 : tensor_bytes(&slopes));
    return true;
}

Backward backward_of(const CudaCall *call, const Operands *data) {
    return {data->in[LSTM_BACKWARD_DY], floats(data->in[LSTM_BACKWARD_CELLS]),
            data->out[LSTM_X] ? data->out[LSTM_X]
                              : static_cast<char *>(data->workspace) + slopes_offset(call)};
}

// To its parameters, the recurrence is a dense layer from the earlier h to the gates' sums.
bool lstm_parameter_gradients(const CudaCall *call, const Operands *data, const Recurrence &all,
                              const void *slopes) {
    const Tensor like = slopes_like(call->op);
    const int units = int(all.units);
    const Product product = {GATES * units,
                             units,
                             int(tensor_rows(&like)),
                             {slopes, GATES * units, true},
                             {data->in[LSTM_BACKWARD_EARLIER_H], units, false},
                             all.weight,
                             like.dtype,
                             DTYPE_F32,
                             false};
    if (data->out[LSTM_WEIGHT] &&
        !(cuda_multiply(call, product) && launch_each(call, mask_gradient, all.weights(), all,
                                                      floats(data->out[LSTM_WEIGHT]), call->op->accumulate)))
        return false;
    return !data->out[LSTM_BIAS] || cuda_bias_gradient(call, data, slopes, &like, LSTM_BIAS);
}

static bool backward(const CudaCall *call, const Operands *data) {
    const Recurrence all = recurrence_of(call, data);
    const Backward with = backward_of(call, data);
    return with_type(call->op->in[LSTM_BACKWARD_DY]->dtype, [&](auto layout) {
        using L = decltype(layout);
        bool ok = launch_each(call, stage_weights<L>, all.weights(), all, floats(data->in[LSTM_WEIGHT]));
        for (unsigned step = all.time; ok && step-- > 0;)
            ok = launch_each(call, differentiate_cells<L>, all.cells(), all, with, step) &&
                 (step == 0 || multiply_step(call, all, false));
        return ok && lstm_parameter_gradients(call, data, all, with.dx);
    });
}

const CudaKernel lstm_backward_kernel = {"lstm_backward", backward, lstm_prepare_backward};
