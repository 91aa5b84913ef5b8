// One direction of an LSTM, after the dense op that projects its input. At each step,
//
//     i, f, g, o = sigmoid, sigmoid, tanh, sigmoid of the quarters of x + weight * h + bias
//     c = f * c + i * g
//     h = o * tanh(c)
#pragma once

#include "core/ops/weight_dropout.h"

typedef struct {
    bool reverse; // from each sample's own last step to its first
    WeightDropout dropout;
} LstmAttributes;

enum { GATE_INPUT, GATE_FORGET, GATE_CANDIDATE, GATE_OUTPUT, GATES };

enum {
    LSTM_X,       // [N, time, GATES * units]
    LSTM_WEIGHT,  // [GATES * units, units]
    LSTM_BIAS,    // [GATES * units]
    LSTM_LENGTHS, // I32 [N]; optional
    LSTM_CARRIED, // F32 [streams, 2, units]: the h and c that each stream ended with; optional, and rewritten
};

// All are zero at padded steps. The last two are only for training.
enum {
    LSTM_Y,         // [N, time, units]
    LSTM_CELLS,     // F32 [N, time, CELL_VALUES * units]: the gates, then the c that the step began with
    LSTM_EARLIER_H, // [N, time, units]: the h that it began with
};
enum { CELL_EARLIER_C = GATES, CELL_VALUES };

// The first is where dense has it, and the weight and the lengths are where the forward op has them.
enum { LSTM_BACKWARD_DY, LSTM_BACKWARD_CELLS = 2, LSTM_BACKWARD_EARLIER_H = 4 };

extern const OpType lstm_op, lstm_backward_op;

// The row of an [N, time] tensor where a sample takes its step number `step`. Steps past its length get the
// padded rows, each once.
EVERYWHERE int64_t lstm_row(bool reverse, int64_t sample, int64_t time, int64_t length, int64_t step) {
    return sample * time + (reverse && step < length ? length - 1 - step : step);
}
