// One step of Muon on a weight[rows, columns], in place. The gradient's momentum is made nearly orthogonal by
// Newton-Schulz steps, so that the weight moves about as far in every direction:
//
//     x = momentum / its length
//     x = (a + b g + c g g) x,  where g = x x^T,  several times
//
// A tall matrix has g = x^T x and is multiplied from the right, which gives the same for less work.
#pragma once

#include "core/ops/update.h"

typedef struct {
    float lr_scale, weight_decay, momentum;
    int steps;
    bool nesterov;
    bool rescales; // before its step, the weight gets the length sqrt(rows)
} MuonAttributes;

// It has the slots and the output of update_op, but no second moment.
extern const OpType muon_op;

#define MUON_A 3.4445F
#define MUON_B (-4.7750F)
#define MUON_C 2.0315F

typedef struct {
    int rows, columns, side; // g is [side, side]
    bool is_tall;
} MuonSizes;

static inline MuonSizes muon_sizes(const Op *op) {
    const int rows = (int)tensor_rows(op->in[UPDATE_PARAMETERS]),
              columns = tensor_width(op->in[UPDATE_PARAMETERS]);
    const MuonSizes sizes = {rows, columns, rows > columns ? columns : rows, rows > columns};
    return sizes;
}

// What to multiply by: x before the first Newton-Schulz step, and the weight and x in the update.
typedef struct {
    float start, keep, step;
} MuonFactors;

// The sums are those of the squares of x and of the weight.
EVERYWHERE MuonFactors muon_factors(MuonAttributes muon, MuonSizes sizes, const StepValues *step,
                                    double x_sum, double weight_sum) {
    const double rate = (double)step->learning_rate * muon.lr_scale,
                 rescale = muon.rescales && weight_sum > 0 ? sqrt(sizes.rows / weight_sum) : 1;
    const MuonFactors factors = {(float)(1 / fmax(sqrt(x_sum), 1e-20)),
                                 (float)(rescale * (1 - rate * muon.weight_decay)),
                                 (float)(rate * sqrt((double)sizes.rows / sizes.side))};
    return factors;
}
