// One direction of an LSTM or a GRU, after the dense op that projects its input. At each step, an LSTM has
//
//     i, f, g, o = sigmoid, sigmoid, tanh, sigmoid of the quarters of x + weight * h + bias
//     c = f * c + i * g
//     h = o * tanh(c)
//
// and a GRU, with the thirds of x and of s = weight * h + bias,
//
//     r, z = sigmoid(x_r + s_r), sigmoid(x_z + s_z)
//     n = tanh(x_n + r * s_n)
//     h = (1 - z) * n + z * h
#pragma once

#include "core/ops/weight_dropout.h"

typedef struct {
    bool reverse; // from each sample's own last step to its first
    WeightDropout dropout;
} RecurrentAttributes;

enum { GATE_INPUT, GATE_FORGET, GATE_CANDIDATE, GATE_OUTPUT, LSTM_GATES };
enum { GATE_RESET, GATE_UPDATE, GATE_NEW, GRU_GATES };

// A cell keeps its gates for the backward op, and one value more: the c that the step began with, or s_n.
enum { CELL_EARLIER_C = LSTM_GATES, LSTM_VALUES };
enum { CELL_NEW_SUM = GRU_GATES, GRU_VALUES };

enum {
    RECURRENT_X,       // [N, time, gates * units]
    RECURRENT_WEIGHT,  // [gates * units, units]
    RECURRENT_BIAS,    // [gates * units]
    RECURRENT_LENGTHS, // I32 [N]; optional
    RECURRENT_CARRIED, // F32 [streams, states, units]: what each stream ended with; optional, and rewritten
};

// All are zero at padded steps. The last two are only for training.
enum {
    RECURRENT_Y,         // [N, time, units]
    RECURRENT_CELLS,     // F32 [N, time, (gates + 1) * units]
    RECURRENT_EARLIER_H, // [N, time, units]: the h that the step began with
};

// The first is where dense has it, and the weight and the lengths are where the forward op has them.
enum { RECURRENT_BACKWARD_DY, RECURRENT_BACKWARD_CELLS = 2, RECURRENT_BACKWARD_EARLIER_H = 4 };

extern const OpType lstm_op, lstm_backward_op, gru_op, gru_backward_op;

// The weight's shape tells the two apart.
static inline int recurrent_gates(const Op *op) {
    return op->in[RECURRENT_WEIGHT]->shape.dims[0] / tensor_width(op->in[RECURRENT_WEIGHT]);
}

// The state is h, and in an LSTM c too.
EVERYWHERE int recurrent_states(int64_t gates) {
    return gates == LSTM_GATES ? 2 : 1;
}

// The row of an [N, time] tensor where a sample takes its step number `step`. Steps past its length get the
// padded rows, each once.
EVERYWHERE int64_t recurrent_row(bool reverse, int64_t sample, int64_t time, int64_t length, int64_t step) {
    return sample * time + (reverse && step < length ? length - 1 - step : step);
}
