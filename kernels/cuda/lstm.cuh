// One cell of an LSTM at one step, in both directions. What goes into a product has the activations' type;
// sums and c stay in float.
#pragma once

#include "kernels/cuda/epilogue.cuh"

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

Recurrence recurrence_of(const CudaCall *call, const Operands *data);
bool lstm_prepare(CudaCall *call);
bool lstm_prepare_backward(CudaCall *call);

struct Forward {
    const void *x;
    const float *bias;
    float *carried; // may be null, as may the last two
    void *y;
    float *cells;
    void *earlier_h;
};

inline Forward forward_of(const Operands *data) {
    return {data->in[LSTM_X],  floats(data->in[LSTM_BIAS]),   floats(data->in[LSTM_CARRIED]),
            data->out[LSTM_Y], floats(data->out[LSTM_CELLS]), data->out[LSTM_EARLIER_H]};
}

// Where a cell's h is carried; its c is `units` further on.
DEVICE unsigned carried_at(const Recurrence &all, unsigned at) {
    return (unsigned(all.values->first_sample) + at / all.units) * 2 * all.units + at % all.units;
}

// A cell's place, `at`, is sample * units + unit.
template <class L> DEVICE void start_cell(const Recurrence &all, const float *carried, unsigned at) {
    bool continues = carried && all.values->continues;
    store_one<L>(all.factors, at, continues ? carried[carried_at(all, at)] : 0);
    all.c[at] = continues ? carried[carried_at(all, at) + all.units] : 0;
}

// `products` are those of `earlier`, which is h [N, units] before the step. It goes on in `later`.
template <class L>
DEVICE void update_cell(const Recurrence &all, const Forward &with, unsigned at, unsigned step,
                        const float (&products)[GATES], const void *earlier, void *later) {
    unsigned units = all.units, sample = at / units, unit = at % units, row = all.row(sample, step);
    float cell[CELL_VALUES] = {}, earlier_h = 0, h = 0;
    if (step < all.length(sample)) {
        UNROLLED
        for (unsigned gate = 0; gate < GATES; gate++) {
            unsigned line = gate * units + unit;
            float sum = products[gate] + load_one<L>(with.x, row * GATES * units + line) + with.bias[line];
            cell[gate] = gate == GATE_CANDIDATE ? tanhf(sum) : sigmoid(sum);
        }
        cell[CELL_EARLIER_C] = all.c[at];
        earlier_h = load_one<L>(earlier, at);
        float c = cell[GATE_FORGET] * cell[CELL_EARLIER_C] + cell[GATE_INPUT] * cell[GATE_CANDIDATE];
        h = cell[GATE_OUTPUT] * tanhf(c);
        all.c[at] = c;
        store_one<L>(later, at, h);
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

// Slopes are the gradients of the gates' sums, and so of x too.
struct Backward {
    const void *dy;
    const float *cells;
    void *dx; // in the workspace, where the op has no output for it
};

Backward backward_of(const CudaCall *call, const Operands *data);

// `later_dh` is the product of the next step's slopes, where there is one. This step's also go to
// factors[N, GATES * units].
template <class L>
DEVICE void differentiate_cell(const Recurrence &all, const Backward &with, unsigned at, unsigned step,
                               float later_dh, void *factors) {
    unsigned units = all.units, sample = at / units, unit = at % units, row = all.row(sample, step);
    float slopes[GATES] = {};
    if (step < all.length(sample)) {
        const float *cell = with.cells + row * CELL_VALUES * units + unit;
        float i = cell[GATE_INPUT * units], f = cell[GATE_FORGET * units], g = cell[GATE_CANDIDATE * units],
              o = cell[GATE_OUTPUT * units], earlier_c = cell[CELL_EARLIER_C * units];
        bool has_next = step + 1 < all.length(sample);
        float squashed = tanhf(f * earlier_c + i * g);
        float dh = load_one<L>(with.dy, row * units + unit) + (has_next ? later_dh : 0);
        float dc = (has_next ? all.c[at] : 0) + dh * o * (1 - squashed * squashed);
        slopes[GATE_INPUT] = dc * g * i * (1 - i);
        slopes[GATE_FORGET] = dc * earlier_c * f * (1 - f);
        slopes[GATE_CANDIDATE] = dc * i * (1 - g * g);
        slopes[GATE_OUTPUT] = dh * squashed * o * (1 - o);
        all.c[at] = dc * f;
    }
    UNROLLED
    for (unsigned gate = 0; gate < GATES; gate++) {
        store_one<L>(factors, (sample * GATES + gate) * units + unit, slopes[gate]);
        store_one<L>(with.dx, (row * GATES + gate) * units + unit, slopes[gate]);
    }
}

// From the slopes of all steps.
bool lstm_parameter_gradients(const CudaCall *call, const Operands *data, const Recurrence &all,
                              const void *slopes);
