// The single-threaded matrix product under dense layers and convolutions. It packs nothing: callers
// produce their operands in cache, in the layout that it reads, and that is its lead over a library's.
#pragma once

#include "kernels/cpu/simd/vec.h"

// `b` and `c` are walked in panels of this many columns, and `a` in strips of this many rows.
enum { PANEL = 64, STRIP = 6 };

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
    const float *upcoming; // the next product's `b`, [depth, PANEL], to fetch meanwhile; may be NULL
} Gemm;

void gemm(const Gemm *product);

// to[columns, rows] = from[rows, columns], each with a stride between its rows.
void transpose(const float *from, int64_t from_stride, int64_t rows, int64_t columns, float *to,
               int64_t to_stride);
