// The one matrix product that cuBLAS and cuDNN are both simulated with.
#pragma once

#include <stdint.h>

typedef struct {
    float *data;
    int64_t row_step, column_step;
} Matrix;

static inline Matrix transposed(Matrix matrix) {
    return (Matrix){matrix.data, matrix.column_step, matrix.row_step};
}

// c[rows, columns] += a[rows, depth] * b[depth, columns]
void multiply_add(int64_t rows, int64_t columns, int64_t depth, Matrix a, Matrix b, Matrix c);
