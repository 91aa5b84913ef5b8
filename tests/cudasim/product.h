// What cuBLAS and cuBLASLt both queue: D = epilogue(alpha * op(A) * op(B) + beta * C), column-major.
#pragma once

#include "tests/cudasim/stream.h"
#include "tests/cudasim/tensor.h"

#include <cublas_v2.h>

enum { WORKSPACE_ALIGNMENT = 256 };

typedef enum { OPERAND_A, OPERAND_B, OPERAND_C, OPERAND_D, OPERAND_BIAS, OPERANDS } Operand;

// The bias is added to each column of D, or receives an input's sums over k, untouched by alpha and beta.
typedef enum { BIAS_UNUSED, BIAS_ADDED, BIAS_SUMS_A, BIAS_SUMS_B } BiasUse;

typedef struct {
    const char *call;
    Tensor operands[OPERANDS];    // as stored: columns, then rows
    uint8_t alignments[OPERANDS]; // in bytes, where more than an element's is needed
    bool transpose_a, transpose_b;
    int64_t m, n, k;
    float alpha, beta;
    BiasUse bias_use;
    bool relu;
    Rounding rounding;
    Span workspace;
} Product;

// The sizes are those after the transpose.
Tensor stored_matrix(const void *data, cudaDataType type, int64_t rows, int64_t columns, int64_t leading,
                     bool transpose);
bool has_room_for_rows(const Tensor *stored);

bool product_types_are_supported(cudaDataType a, cudaDataType b, cudaDataType d, cublasComputeType_t compute);
Rounding product_rounding(bool asks_for_tf32);

// Checks the pointers, and queues or captures the product.
cublasStatus_t product_submit(cudaStream_t stream, const Product *product);
