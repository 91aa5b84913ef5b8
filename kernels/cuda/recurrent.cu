// Each step is one cuBLAS product and one kernel with a thread for each unit of each sample.
#include "kernels/cuda/recurrent.cuh"

#include "kernels/cuda/product.h"

// In the workspace. Each part has room for floats.
struct Offsets {
    int64_t weight, factors, products, c, end;
};

static Offsets offsets_of(const Op *op) {
    const int64_t state =
        int64_t(op->in[0]->shape.dims[0]) * tensor_width(op->in[RECURRENT_WEIGHT]) * int64_t(sizeof(float));
    CudaCall room = {};
    return {workspace_reserve(&room, tensor_bytes(op->in[RECURRENT_WEIGHT])),
            workspace_reserve(&room, recurrent_gates(op) * state),
            workspace_reserve(&room, recurrent_gates(op) * state), workspace_reserve(&room, state),
            room.workspace_bytes};
}

Recurrence recurrence_of(const CudaCall *call, const Operands *data) {
    const Op *op = call->op;
    const Offsets offsets = offsets_of(op);
    char *workspace = static_cast<char *>(data->workspace);
    return {attributes_of<RecurrentAttributes>(call),
            op->training,
            unsigned(op->in[0]->shape.dims[0]),
            unsigned(op->in[0]->shape.dims[1]),
            unsigned(tensor_width(op->in[RECURRENT_WEIGHT])),
            unsigned(recurrent_gates(op)),
            data->step,
            static_cast<const int32_t *>(data->in[RECURRENT_LENGTHS]),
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
    int units = int(all.units), lines = int(all.gates) * units, depth = forward ? units : lines;
    return cuda_multiply(call, {int(all.samples),
                                forward ? lines : units,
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

template <class L, unsigned GATES> KERNEL update_cells(Recurrence all, Forward with, unsigned step) {
    const unsigned at = thread_number();
    if (at >= all.cells())
        return;
    float products[GATES];
    for (unsigned gate = 0; gate < GATES; gate++)
        products[gate] = all.products[(at / all.units * GATES + gate) * all.units + at % all.units];
    if constexpr (GATES == LSTM_GATES)
        update_lstm_cell<L>(all, with, at, step, products, all.factors, all.factors);
    else
        update_gru_cell<L>(all, with, at, step, products);
}

bool recurrent_prepare(CudaCall *call) {
    call->algorithm = is_candidate(call) ? call->algorithm : "cuBLAS";
    call->workspace_bytes = offsets_of(call->op).end;
    return true;
}

template <unsigned GATES> static bool forward(const CudaCall *call, const Operands *data) {
    const Recurrence all = recurrence_of(call, data);
    const Forward with = forward_of(data);
    return with_type(call->op->in[RECURRENT_X]->dtype, [&](auto layout) {
        using L = decltype(layout);
        bool ok =
            launch_each(call, stage_weights<L>, all.weights(), all, floats(data->in[RECURRENT_WEIGHT])) &&
            launch_each(call, start_cells<L>, all.cells(), all, with.carried);
        for (unsigned step = 0; ok && step < all.time; step++)
            ok = multiply_step(call, all, true) &&
                 launch_each(call, update_cells<L, GATES>, all.cells(), all, with, step);
        return ok;
    });
}

const CudaKernel lstm_kernel = {"lstm", forward<LSTM_GATES>, recurrent_prepare};
const CudaKernel gru_kernel = {"gru", forward<GRU_GATES>, recurrent_prepare};

template <class L, unsigned GATES> KERNEL differentiate_cells(Recurrence all, Backward with, unsigned step) {
    const unsigned at = thread_number();
    if (at >= all.cells())
        return;
    if constexpr (GATES == LSTM_GATES)
        differentiate_lstm_cell<L>(all, with, at, step, all.products[at], all.factors);
    else
        differentiate_gru_cell<L>(all, with, at, step);
}

static KERNEL mask_gradient(Recurrence all, float *gradients, bool accumulate) {
    unsigned at = thread_number();
    if (at < all.weights())
        gradients[at] =
            static_cast<const float *>(all.weight)[at] * all.kept(at) + (accumulate ? gradients[at] : 0);
}

static Tensor slopes_like(const Op *op) {
    Tensor slopes = tensor_like(op->in[RECURRENT_BACKWARD_DY]);
    slopes.shape.dims[2] *= recurrent_gates(op);
    return slopes;
}

static bool dx_is_history(const Op *op) {
    return recurrent_gates(op) == LSTM_GATES && op->out[RECURRENT_X];
}

// The slopes come last in the workspace, where the op has no output for them.
static int64_t slopes_offset(const CudaCall *call) {
    const Tensor slopes = slopes_like(call->op);
    return workspace_room(max64(offsets_of(call->op).end, cuda_bias_gradient_bytes(call, &slopes)));
}

bool recurrent_prepare_backward(CudaCall *call) {
    const Tensor slopes = slopes_like(call->op);
    call->algorithm = is_candidate(call) ? call->algorithm : "cuBLAS";
    call->workspace_bytes = slopes_offset(call) + (dx_is_history(call->op) ? 0 : tensor_bytes(&slopes));
    return true;
}

Backward backward_of(const CudaCall *call, const Operands *data) {
    void *dx = data->out[RECURRENT_X], *room = static_cast<char *>(data->workspace) + slopes_offset(call);
    const bool is_history = dx_is_history(call->op);
    return {data->in[RECURRENT_BACKWARD_DY], floats(data->in[RECURRENT_BACKWARD_CELLS]),
            data->in[RECURRENT_BACKWARD_EARLIER_H], is_history ? dx : room, is_history ? nullptr : dx};
}

// To its parameters, the recurrence is a dense layer from the earlier h to the gates' sums.
bool recurrent_parameter_gradients(const CudaCall *call, const Operands *data, const Recurrence &all,
                                   const void *slopes) {
    const Tensor like = slopes_like(call->op);
    const int units = int(all.units), lines = tensor_width(&like);
    const Product product = {lines,
                             units,
                             int(tensor_rows(&like)),
                             {slopes, lines, true},
                             {data->in[RECURRENT_BACKWARD_EARLIER_H], units, false},
                             all.weight,
                             like.dtype,
                             DTYPE_F32,
                             false};
    if (data->out[RECURRENT_WEIGHT] &&
        !(cuda_multiply(call, product) &&
          launch_each(call, mask_gradient, all.weights(), all, floats(data->out[RECURRENT_WEIGHT]),
                      call->op->accumulate)))
        return false;
    return !data->out[RECURRENT_BIAS] || cuda_bias_gradient(call, data, slopes, &like, RECURRENT_BIAS);
}

template <unsigned GATES> static bool backward(const CudaCall *call, const Operands *data) {
    const Recurrence all = recurrence_of(call, data);
    const Backward with = backward_of(call, data);
    return with_type(call->op->in[RECURRENT_BACKWARD_DY]->dtype, [&](auto layout) {
        using L = decltype(layout);
        bool ok = launch_each(call, stage_weights<L>, all.weights(), all, floats(data->in[RECURRENT_WEIGHT]));
        for (unsigned step = all.time; ok && step-- > 0;)
            ok = launch_each(call, differentiate_cells<L, GATES>, all.cells(), all, with, step) &&
                 (step == 0 || multiply_step(call, all, false));
        return ok && recurrent_parameter_gradients(call, data, all, with.history);
    });
}

const CudaKernel lstm_backward_kernel = {"lstm_backward", backward<LSTM_GATES>, recurrent_prepare_backward};
const CudaKernel gru_backward_kernel = {"gru_backward", backward<GRU_GATES>, recurrent_prepare_backward};
