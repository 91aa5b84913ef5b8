// A whole matrix product on several threads, with a bias and an epilogue.
#pragma once

#include "kernels/cpu/onednn.h"
#include "kernels/cpu/simd/epilogue.h"

typedef struct {
    int64_t rows, columns, depth;
    bool in_bf16, in_pairs, by_library;
    bool packs;    // `b` is copied into panels, a block at a time
    bool resident; // all of `b` fits the cache: a thread packs it once, and then takes thin bands of rows
    int64_t row_block, column_block, depth_block;
    int64_t packed, packed_size; // in the workspace: this many floats for each thread
    int threads;
} Matmul;

Matmul matmul_plan(CpuCall *call, int64_t rows, int64_t columns, int64_t depth, bool b_transposed);

// The same for a product with a recurrent layer's states or their gradients, which may be paired (see
// paired.h).
Matmul matmul_plan_for_states(CpuCall *call, int64_t rows, int64_t columns, int64_t depth, bool b_transposed);

// The plan for fewer rows or less depth, in the same workspace.
Matmul matmul_shortened(const Matmul *plan, int64_t rows, int64_t depth);

typedef struct {
    Matrix a, b;
    const float *bias; // [columns], or NULL
    Epilogue epilogue; // its `out` is [rows, columns]
    float *row_sums; // [rows], or NULL: also sums `a` over its depth. It needs `a` transposed, and no library
    bool accumulate;
    float *workspace;
} MatmulOperands;

bool matmul(const Matmul *plan, const MatmulOperands *operands);
