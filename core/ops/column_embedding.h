// y[rows, columns * size]: a vector for each value of x[rows, columns], which is F32 in every precision.
//
// The first columns are numbers. Their vectors are piecewise linear, with a bend at each knot:
//
//     y = weight[column] * soft_clip(x) + the sum over bins of steps[column, bin] * (ramp(x) - ramp(0))
//
// where a bin's ramp rises from 0 to 1 between its two knots. A step moves every value beyond its bin, so
// neighbouring values learn from one another. The other columns are categories, each given as its row of the
// weight after those of the numbers. A negative one gives zeros.
#pragma once

#include <math.h>

#include "core/ops/op.h"

enum {
    COLUMNS_X,
    COLUMNS_WEIGHT, // [numbers + categories, size]
    COLUMNS_STEPS,  // [numbers, bins, size]; absent without numbers
    COLUMNS_KNOTS,  // [numbers, bins + 1], which never fall
};

// The backward op has dy in the place of x, which it has after the knots. It gives x no gradient.
enum { COLUMNS_BACKWARD_X = COLUMNS_KNOTS + 1 };

extern const OpType column_embedding_op, column_embedding_backward_op;

typedef struct {
    int rows, columns, numbers, bins, size, vectors;
} ColumnSizes;

// Of either op.
static inline ColumnSizes column_sizes(const Op *op) {
    const Tensor *x = op->in[op->in[COLUMNS_BACKWARD_X] ? (int)COLUMNS_BACKWARD_X : (int)COLUMNS_X],
                 *weight = op->in[COLUMNS_WEIGHT], *knots = op->in[COLUMNS_KNOTS];
    const ColumnSizes sizes = {(int)tensor_rows(x),
                               tensor_width(x),
                               knots ? (int)tensor_rows(knots) : 0,
                               knots ? tensor_width(knots) - 1 : 0,
                               tensor_width(weight),
                               (int)tensor_rows(weight)};
    return sizes;
}

#define CLIP_REACH 3.0F
#define NARROWEST_BIN 1e-20F

// Comparisons, because fminf and fmaxf are library calls on the CPU.
EVERYWHERE float held_between(float x, float least, float most) {
    const float raised = x > least ? x : least;
    return raised < most ? raised : most;
}

// Nearly x within a few deviations, and never beyond CLIP_REACH, so that an outlier cannot swamp the rest.
EVERYWHERE float soft_clip(float x) {
    const float near = held_between(x, -1e15F, 1e15F);
    return near / sqrtf(1 + near * near / (CLIP_REACH * CLIP_REACH));
}

// The ramps before `bin` are at 1, its own at `part`, and the rest at 0.
typedef struct {
    int bin;
    float part;
} RampPlace;

EVERYWHERE RampPlace ramp_place(const float *knots, int bins, float x) {
    int bin = 0;
    for (int left = bins, skip = left / 2; skip; left -= skip, skip = left / 2)
        bin += knots[bin + skip] < x ? skip : 0;
    const float width = held_between(knots[bin + 1] - knots[bin], NARROWEST_BIN, INFINITY);
    const RampPlace place = {bin, held_between((x - knots[bin]) / width, 0, 1)};
    return place;
}

// The row of the weight that a category's value names, or -1.
EVERYWHERE int category_row(ColumnSizes sizes, float x) {
    return x >= 0 && x < (float)(sizes.vectors - sizes.numbers) ? sizes.numbers + (int)x : -1;
}
