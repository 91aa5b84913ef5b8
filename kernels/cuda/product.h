// A matrix product through cuBLAS. Both C and CUDA C++ include this.
#pragma once

#include <library_types.h>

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

// That of a dense op, or of a backward one that makes just one gradient. Without `data` it has no addresses.
Product dense_product(const Op *op, const Operands *data);

static inline cudaDataType cuda_data_type(DType dtype) {
    return dtype == DTYPE_BF16 ? CUDA_R_16BF : dtype == DTYPE_F16 ? CUDA_R_16F : CUDA_R_32F;
}

#ifdef __cplusplus
}
#endif
