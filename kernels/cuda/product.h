// A matrix product through cuBLAS. Both C and CUDA C++ include this.
#pragma once

#include "kernels/cuda/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const void *values;
    int stride;      // between stored rows
    bool transposed; // the stored rows are the matrix's columns
} Matrix;

typedef struct {
    int rows, columns, depth;
    Matrix a, b;
    void *c;
    DType input_dtype, output_dtype;
    bool accumulate;
} Product;

// c[rows, columns] = a[rows, depth] * b[depth, columns], all row-major.
bool cuda_multiply(const CudaCall *call, Product product);

#ifdef __cplusplus
}
#endif
