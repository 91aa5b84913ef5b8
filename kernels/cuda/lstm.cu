// Each step is one cuBLAS product and one kernel with a thread for each unit of each sample. What goes into a
// product has the activations' type; sums and c stay in float.
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/product.h"

// What the forward and the backward kernels share. The last four lie in the workspace.
struct Recurrence {
    LstmAttributes lstm;
    bool training;
    unsigned samples, time, units;
    const StepValues *values;
    const int32_t *lengths; // may be null
    void *weight;           // after dropout; at the very end, its gradient before the mask
    void *factors;          // of a step's product: h [N, units], or the slopes [N, GATES * units]
    float *products;        // its result: the gates' sums, or the gradient of h
    float *c;               // [N, units], or its gradient

    __host__ __device__ unsigned cells() const {
        return samples * units;
    }

    __host__ __device__ unsigned weights() const {
        return GATES * units * units;
    }

    DEVICE unsigned length(unsigned sample) const {
        return lengths ? unsigned(lengths[sample]) : time;
    }

    DEVICE unsigned row(unsigned sample, unsigned step) const {
        return unsigned(lstm_row(lstm.reverse, sample, time, length(sample), step));
    }

    DEVICE float kept(unsigned index) const {
        return mask_factor(weight_mask(lstm.dropout, training, values), index);
    }
};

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

static Recurrence recurrence_of(const CudaCall *call, const Operands *data) {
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

struct Forward {
    const void *x;
    const float *bias;
    float *carried; // may be null, as may the last two
    void *y;
    float *cells;
    void *earlier_h;
};

// Where a cell's h is carried; its c is `units` further on.
DEVICE unsigned carried_at(const Recurrence &all, unsigned at) {
    return (unsigned(all.values->first_sample) + at / all.units) * 2 * all.units + at % all.units;
}

template <class L> KERNEL start_cells(Recurrence all, const float *carried) {
    unsigned at = thread_number();
    if (at >= all.cells())
        return;
    bool continues = carried && all.values->continues;
    store_one<L>(all.factors, at, continues ? carried[carried_at(all, at)] : 0);
    all.c[at] = continues ? carried[carried_at(all, at) + all.units] : 0;
}

template <class L> KERNEL update_cells(Recurrence all, Forward with, unsigned step) {
    unsigned at = thread_number();
    if (at >= all.cells())
        return;
    unsigned units = all.units, sample = at / units, unit = at % units, row = all.row(sample, step);
    float cell[CELL_VALUES] = {}, earlier_h = 0, h = 0;
    if (step < all.length(sample)) {
        UNROLLED
        for (unsigned gate = 0; gate < GATES; gate++) {
            unsigned line = gate * units + unit;
            float sum = all.products[sample * GATES * units + line] +
                        load_one<L>(with.x, row * GATES * units + line) + with.bias[line];
            cell[gate] = gate == GATE_CANDIDATE ? tanhf(sum) : sigmoid(sum);
        }
        cell[CELL_EARLIER_C] = all.c[at];
        earlier_h = load_one<L>(all.factors, at);
        float c = cell[GATE_FORGET] * cell[CELL_EARLIER_C] + cell[GATE_INPUT] * cell[GATE_CANDIDATE];
        h = cell[GATE_OUTPUT] * tanhf(c);
        all.c[at] = c;
        store_one<L>(all.factors, at, h);
        if (with.carried && step + 1 == all.length(sample)) {
            with.carried[carried_at(all, at)] = h;
            with.carried[carried_at(all, at) + units] = c;
        }
    }
    store_one<L>(with.y, row * units + unit, h);
    if (!with.cells)
        return;
    store_one<L>(with.earlier_h, row * units + unit, earlier_h);
    UNROLLED
    for (unsigned i = 0; i < CELL_VALUES; i++)
        with.cells[(row * CELL_VALUES + i) * units + unit] = cell[i];
}

static bool prepare_forward(CudaCall *call) {
    call->algorithm = "cuBLAS";
    call->workspace_bytes = offsets_of(call->op).end;
    return true;
}

static bool forward(const CudaCall *call, const Operands *data) {
    const Recurrence all = recurrence_of(call, data);
    const Forward with = {data->in[LSTM_X],  floats(data->in[LSTM_BIAS]),   floats(data->in[LSTM_CARRIED]),
                          data->out[LSTM_Y], floats(data->out[LSTM_CELLS]), data->out[LSTM_EARLIER_H]};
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

const CudaKernel lstm_kernel = {"lstm", forward, prepare_forward};

// Slopes are the gradients of the gates' sums, and so of x too.
template <class L>
KERNEL differentiate_cells(Recurrence all, const void *dy, const float *cells, void *dx, unsigned step) {
    unsigned at = thread_number();
    if (at >= all.cells())
        return;
    unsigned units = all.units, sample = at / units, unit = at % units, row = all.row(sample, step);
    float slopes[GATES] = {};
    if (step < all.length(sample)) {
        const float *cell = cells + row * CELL_VALUES * units + unit;
        float i = cell[GATE_INPUT * units], f = cell[GATE_FORGET * units], g = cell[GATE_CANDIDATE * units],
              o = cell[GATE_OUTPUT * units], earlier_c = cell[CELL_EARLIER_C * units];
        bool has_next = step + 1 < all.length(sample);
        float squashed = tanhf(f * earlier_c + i * g);
        float dh = load_one<L>(dy, row * units + unit) + (has_next ? all.products[at] : 0);
        float dc = (has_next ? all.c[at] : 0) + dh * o * (1 - squashed * squashed);
        slopes[GATE_INPUT] = dc * g * i * (1 - i);
        slopes[GATE_FORGET] = dc * earlier_c * f * (1 - f);
        slopes[GATE_CANDIDATE] = dc * i * (1 - g * g);
        slopes[GATE_OUTPUT] = dh * squashed * o * (1 - o);
        all.c[at] = dc * f;
    }
    UNROLLED
    for (unsigned gate = 0; gate < GATES; gate++) {
        store_one<L>(all.factors, (sample * GATES + gate) * units + unit, slopes[gate]);
        store_one<L>(dx, (row * GATES + gate) * units + unit, slopes[gate]);
    }
}

KERNEL mask_gradient(Recurrence all, float *gradients, bool accumulate) {
    unsigned at = thread_number();
    if (at < all.weights())
        gradients[at] =
            static_cast<const float *>(all.weight)[at] * all.kept(at) + (accumulate ? gradients[at] : 0);
}

// To its parameters, the recurrence is a dense layer from the earlier h to the gates' sums.
static Op as_dense(const Op *op, Tensor *slopes) {
    *slopes = tensor_like(op->in[LSTM_BACKWARD_DY]);
    slopes->shape.dims[2] *= GATES;
    Op dense = *op;
    dense.in[LINEAR_BACKWARD_DY] = slopes;
    return dense;
}

// The slopes come last in the workspace, where the op has no output for them.
static int64_t slopes_offset(const Op *op) {
    Tensor slopes;
    const Op dense = as_dense(op, &slopes);
    CudaCall room = {};
    workspace_reserve(&room, max64(offsets_of(op).end, cuda_bias_gradient_bytes(&dense)));
    return room.workspace_bytes;
}

static bool prepare_backward(CudaCall *call) {
    const Op *op = call->op;
    call->algorithm = "cuBLAS";
    call->workspace_bytes =
        slopes_offset(op) + (op->out[LSTM_X] ? 0 : GATES * tensor_bytes(op->in[LSTM_BACKWARD_DY]));
    return true;
}

static bool parameter_gradients(const CudaCall *call, const Operands *data, const Recurrence &all, void *dx) {
    Tensor slopes;
    const Op dense = as_dense(call->op, &slopes);
    const int units = int(all.units);
    const Product product = {GATES * units,
                             units,
                             int(tensor_rows(&slopes)),
                             {dx, GATES * units, true},
                             {data->in[LSTM_BACKWARD_EARLIER_H], units, false},
                             all.weight,
                             slopes.dtype,
                             DTYPE_F32,
                             false};
    if (data->out[LSTM_WEIGHT] &&
        !(cuda_multiply(call, product) && launch_each(call, mask_gradient, all.weights(), all,
                                                      floats(data->out[LSTM_WEIGHT]), dense.accumulate)))
        return false;
    CudaCall dense_call = *call;
    Operands dense_data = *data;
    dense_call.op = &dense;
    dense_data.in[LINEAR_BACKWARD_DY] = dx;
    return cuda_bias_gradient(&dense_call, &dense_data);
}

static bool backward(const CudaCall *call, const Operands *data) {
    const Recurrence all = recurrence_of(call, data);
    void *dx = data->out[LSTM_X] ? data->out[LSTM_X]
                                 : static_cast<char *>(data->workspace) + slopes_offset(call->op);
    return with_type(call->op->in[LSTM_BACKWARD_DY]->dtype, [&](auto layout) {
        using L = decltype(layout);
        bool ok = launch_each(call, stage_weights<L>, all.weights(), all, floats(data->in[LSTM_WEIGHT]));
        for (unsigned step = all.time; ok && step-- > 0;)
            ok = launch_each(call, differentiate_cells<L>, all.cells(), all, data->in[LSTM_BACKWARD_DY],
                             floats(data->in[LSTM_BACKWARD_CELLS]), dx, step) &&
                 (step == 0 || multiply_step(call, all, false));
        return ok && parameter_gradients(call, data, all, dx);
    });
}

const CudaKernel lstm_backward_kernel = {"lstm_backward", backward, prepare_backward};
