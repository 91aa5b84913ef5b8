// The single-threaded matrix product under dense layers and convolutions. It packs nothing: callers
// produce their operands in cache, in the layout that it reads, and that is its lead over a library's.
#pragma once

#include "kernels/cpu/simd/lookahead.h"
#include "kernels/cpu/simd/vec.h"

// `b` and `c` are walked in panels of this many columns, and `a` in strips of this many rows.
enum { PANEL = 64, STRIP = 6 };

// Spreads the fetching over products that make this many multiplications in all.
void lookahead_pace(Lookahead *lookahead, int64_t multiplications);

// c[rows, columns] = a[rows, depth] * b[depth, columns]. Strides count floats.
typedef struct {
    int64_t rows, columns, depth;
    const float *a;
    int64_t a_row, a_depth;
    const float *b;
    int64_t b_depth;
    float *c;
    int64_t c_row;
    bool accumulate;
    // What a small dense layer would otherwise spend a second pass on.
    const float *bias; // [columns], or NULL
    bool rectifies;    // ReLU, or its gradient where there is a gate
    const float *gate; // laid out as `c`
    // These may be NULL. They are fetched meanwhile.
    const float *upcoming;   // the next product's `b`, [depth, PANEL]
    const float *upcoming_a; // its `a`, at the same strides; `gemm` fetches only a transposed one
    Lookahead *lookahead;
} Gemm;

void gemm(const Gemm *product);

// The same where each panel of `b` starts `b_panel` after the last.
void gemm_panels(Gemm product, int64_t b_panel);
