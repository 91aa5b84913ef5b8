// oneDNN 2.6 or 3.x, for the convolutions and products that no kernel of ours does faster.
#pragma once

#include "core/ops/conv.h"
#include "kernels/cpu/kernel.h"

typedef struct OneDnnConv OneDnnConv;

// The result joins `call->library_objects`, and reserves what it needs of the call's workspace.
const OneDnnConv *onednn_conv_prepare(CpuCall *call, Convolution conv, ConvDirection direction);

// Computes the one of `x`, `weight` and `y` that the direction says, without a bias.
bool onednn_conv_run(const OneDnnConv *conv, float *x, float *weight, float *y, float *workspace);

// "oneDNN jit:avx2": the implementation that the library chose.
const char *onednn_conv_name(const OneDnnConv *conv);

void onednn_destroy(OneDnnConv *list);

// A matrix in memory, row-major or transposed.
typedef struct {
    const float *values;
    int64_t stride;  // between stored rows
    bool transposed; // the stored rows are the matrix's columns
} Matrix;

// c[rows, columns] = a[rows, depth] * b[depth, columns], added to `c` with `accumulate`.
bool onednn_multiply(int64_t rows, int64_t columns, int64_t depth, Matrix a, Matrix b, float *c,
                     bool accumulate);

ShortText onednn_version(void);

void onednn_keep_to_avx2(void);
