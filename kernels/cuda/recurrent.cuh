// One cell of an LSTM or a GRU at one step, in both directions. What goes into a product has the activations'
// type; sums and c stay in float.
#pragma once

#include "kernels/cuda/epilogue.cuh"

// What the forward and the backward kernels share. The last four lie in the workspace.
struct Recurrence {
    RecurrentAttributes attributes;
    bool training;
    unsigned samples, time, units, gates;
    const StepValues *values;
    const int32_t *lengths; // may be null
    void *weight;           // after dropout; at the very end, its gradient before the mask
    void *factors;          // of a step's product: h [N, units], or the slopes [N, gates * units]
    float *products;        // its result: the gates' sums, or the gradient of h
    float *c;               // [N, units], or its gradient. A GRU keeps its h here, unrounded

    __host__ __device__ unsigned cells() const {
        return samples * units;
    }

    __host__ __device__ unsigned weights() const {
        return gates * units * units;
    }

    DEVICE unsigned length(unsigned sample) const {
        return lengths ? unsigned(lengths[sample]) : time;
    }

    DEVICE unsigned row(unsigned sample, unsigned step) const {
        return unsigned(recurrent_row(attributes.reverse, sample, time, length(sample), step));
    }

    DEVICE float kept(unsigned index) const {
        return mask_factor(weight_mask(attributes.dropout, training, values), index);
    }
};

Recurrence recurrence_of(const CudaCall *call, const Operands *data);
bool recurrent_prepare(CudaCall *call);
bool recurrent_prepare_backward(CudaCall *call);

struct Forward {
    const void *x;
    const float *bias;
    float *carried; // may be null, as may the last two
    void *y;
    float *cells;
    void *earlier_h;
};

inline Forward forward_of(const Operands *data) {
    return {data->in[RECURRENT_X],  floats(data->in[RECURRENT_BIAS]),   floats(data->in[RECURRENT_CARRIED]),
            data->out[RECURRENT_Y], floats(data->out[RECURRENT_CELLS]), data->out[RECURRENT_EARLIER_H]};
}

// Where a cell's h is carried; an LSTM's c is `units` further on.
DEVICE unsigned carried_at(const Recurrence &all, unsigned at) {
    return (unsigned(all.values->first_sample) + at / all.units) * recurrent_states(all.gates) * all.units +
           at % all.units;
}

// A cell's place, `at`, is sample * units + unit.
template <class L> DEVICE void start_cell(const Recurrence &all, const float *carried, unsigned at) {
    bool continues = carried && all.values->continues;
    store_one<L>(all.factors, at, continues ? carried[carried_at(all, at)] : 0);
    all.c[at] = continues ? carried[carried_at(all, at) + (all.gates == LSTM_GATES ? all.units : 0)] : 0;
}

template <class L, unsigned VALUES>
DEVICE void store_cell(const Forward &with, unsigned units, unsigned row, unsigned unit, float earlier_h,
                       float h, const float (&cell)[VALUES]) {
    store_one<L>(with.y, row * units + unit, h);
    if (!with.cells)
        return;
    store_one<L>(with.earlier_h, row * units + unit, earlier_h);
    UNROLLED
    for (unsigned i = 0; i < VALUES; i++)
        with.cells[(row * VALUES + i) * units + unit] = cell[i];
}

// `products` are those of `earlier`, which is h [N, units] before the step. It goes on in `later`.
template <class L>
DEVICE void update_lstm_cell(const Recurrence &all, const Forward &with, unsigned at, unsigned step,
                             const float (&products)[LSTM_GATES], const void *earlier, void *later) {
    unsigned units = all.units, sample = at / units, unit = at % units, row = all.row(sample, step);
    float cell[LSTM_VALUES] = {}, earlier_h = 0, h = 0;
    if (step < all.length(sample)) {
        UNROLLED
        for (unsigned gate = 0; gate < LSTM_GATES; gate++) {
            unsigned line = gate * units + unit;
            float sum =
                products[gate] + load_one<L>(with.x, row * LSTM_GATES * units + line) + with.bias[line];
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
    store_cell<L>(with, units, row, unit, earlier_h, h, cell);
}

template <class L>
DEVICE void update_gru_cell(const Recurrence &all, const Forward &with, unsigned at, unsigned step,
                            const float (&products)[GRU_GATES]) {
    unsigned units = all.units, sample = at / units, unit = at % units, row = all.row(sample, step);
    float cell[GRU_VALUES] = {}, earlier_h = 0, h = 0;
    if (step < all.length(sample)) {
        float x[GRU_GATES], sums[GRU_GATES];
        UNROLLED
        for (unsigned gate = 0; gate < GRU_GATES; gate++) {
            x[gate] = load_one<L>(with.x, (row * GRU_GATES + gate) * units + unit);
            sums[gate] = products[gate] + with.bias[gate * units + unit];
        }
        cell[GATE_RESET] = sigmoid(x[GATE_RESET] + sums[GATE_RESET]);
        cell[GATE_UPDATE] = sigmoid(x[GATE_UPDATE] + sums[GATE_UPDATE]);
        cell[GATE_NEW] = tanhf(x[GATE_NEW] + cell[GATE_RESET] * sums[GATE_NEW]);
        cell[CELL_NEW_SUM] = sums[GATE_NEW];
        earlier_h = all.c[at];
        all.c[at] = h = cell[GATE_NEW] + cell[GATE_UPDATE] * (earlier_h - cell[GATE_NEW]);
        store_one<L>(all.factors, at, h);
        if (with.carried && step + 1 == all.length(sample))
            with.carried[carried_at(all, at)] = h;
    }
    store_cell<L>(with, units, row, unit, earlier_h, h, cell);
}

// Slopes are the gradients of weight * h + bias. In an LSTM they are those of x too.
struct Backward {
    const void *dy;
    const float *cells;
    const void *earlier_h;
    void *history; // the slopes of every step: in the workspace, unless they are the op's dx
    void *dx;      // a GRU's; may be null
};

Backward backward_of(const CudaCall *call, const Operands *data);

// `later_dh` is the product of the next step's slopes, where there is one. This step's also go to
// factors[N, LSTM_GATES * units].
template <class L>
DEVICE void differentiate_lstm_cell(const Recurrence &all, const Backward &with, unsigned at, unsigned step,
                                    float later_dh, void *factors) {
    unsigned units = all.units, sample = at / units, unit = at % units, row = all.row(sample, step);
    float slopes[LSTM_GATES] = {};
    if (step < all.length(sample)) {
        const float *cell = with.cells + row * LSTM_VALUES * units + unit;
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
    for (unsigned gate = 0; gate < LSTM_GATES; gate++) {
        store_one<L>(factors, (sample * LSTM_GATES + gate) * units + unit, slopes[gate]);
        store_one<L>(with.history, (row * LSTM_GATES + gate) * units + unit, slopes[gate]);
    }
}

// Its `c` is the part of the gradient of h that goes round the weight.
template <class L>
DEVICE void differentiate_gru_cell(const Recurrence &all, const Backward &with, unsigned at, unsigned step) {
    unsigned units = all.units, sample = at / units, unit = at % units, row = all.row(sample, step);
    float dx[GRU_GATES] = {}, r = 0;
    if (step < all.length(sample)) {
        const float *cell = with.cells + row * GRU_VALUES * units + unit;
        float z = cell[GATE_UPDATE * units], n = cell[GATE_NEW * units];
        bool has_next = step + 1 < all.length(sample);
        float dh = load_one<L>(with.dy, row * units + unit) + (has_next ? all.products[at] + all.c[at] : 0);
        r = cell[GATE_RESET * units];
        dx[GATE_NEW] = dh * (1 - z) * (1 - n * n);
        dx[GATE_RESET] = dx[GATE_NEW] * cell[CELL_NEW_SUM * units] * r * (1 - r);
        dx[GATE_UPDATE] = dh * (load_one<L>(with.earlier_h, row * units + unit) - n) * z * (1 - z);
        all.c[at] = dh * z;
    }
    UNROLLED
    for (unsigned gate = 0; gate < GRU_GATES; gate++) {
        const float slope = gate == GATE_NEW ? dx[gate] * r : dx[gate];
        store_one<L>(all.factors, (sample * GRU_GATES + gate) * units + unit, slope);
        store_one<L>(with.history, (row * GRU_GATES + gate) * units + unit, slope);
        if (with.dx)
            store_one<L>(with.dx, (row * GRU_GATES + gate) * units + unit, dx[gate]);
    }
}

// From the slopes of all steps.
bool recurrent_parameter_gradients(const CudaCall *call, const Operands *data, const Recurrence &all,
                                   const void *slopes);
