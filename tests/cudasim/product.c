#include "tests/cudasim/product.h"

#include "tests/cudasim/matrix.h"

#include <stdlib.h>
#include <string.h>

enum { SCRIBBLE_BYTES = 16 << 10 };

Tensor stored_matrix(const void *data, cudaDataType type, int64_t rows, int64_t columns, int64_t leading,
                     bool transpose) {
    return (Tensor){
        .type = type == CUDA_R_16F    ? TYPE_FP16
                : type == CUDA_R_16BF ? TYPE_BF16
                                      : TYPE_FP32,
        .sizes = {1, 1, transpose ? rows : columns, transpose ? columns : rows},
        .strides = {0, 0, leading, 1},
        .data = (void *)data,
    };
}

bool has_room_for_rows(const Tensor *stored) {
    return stored->strides[2] >= 1 && stored->strides[2] >= stored->sizes[3];
}

bool product_types_are_supported(cudaDataType a, cudaDataType b, cudaDataType d,
                                 cublasComputeType_t compute) {
    if (a != b || (d != a && d != CUDA_R_32F))
        return false;
    if (compute == CUBLAS_COMPUTE_32F_FAST_TF32)
        return a == CUDA_R_32F;
    if (compute != CUBLAS_COMPUTE_32F && compute != CUBLAS_COMPUTE_32F_PEDANTIC)
        return false;
    return a == CUDA_R_32F || a == CUDA_R_16F || (a == CUDA_R_16BF && settings()->arch >= 80);
}

// TF32 is a permission, so a card without it computes in fp32.
Rounding product_rounding(bool asks_for_tf32) {
    return asks_for_tf32 && settings()->arch >= 80 ? ROUND_TF32 : ROUND_NONE;
}

// The dense form of a stored matrix is row-major for its transpose.
static Matrix transpose_of_operand(const Tensor *stored, bool transpose, Rounding rounding) {
    Matrix matrix = {tensor_load(stored, rounding), stored->sizes[3], 1};
    return transpose ? transposed(matrix) : matrix;
}

static void store_row_sums(const Tensor *vector, Matrix matrix, int64_t columns) {
    float *sums = allocate((size_t)tensor_count(vector) * sizeof *sums);
    for (int64_t j = 0; j < columns; j++)
        for (int64_t i = 0; i < tensor_count(vector); i++)
            sums[i] += matrix.data[i * matrix.row_step + j * matrix.column_step];
    tensor_store(vector, sums, 1, 0);
    free(sums);
}

// All in fp32, so that a narrow D is rounded once. ReLU keeps a NaN, which shows that poison was read.
static void finish(const Product *p, float *values) {
    float *c = p->beta != 0 ? tensor_load(&p->operands[OPERAND_C], ROUND_NONE) : NULL;
    float *bias = p->bias_use == BIAS_ADDED ? tensor_load(&p->operands[OPERAND_BIAS], ROUND_NONE) : NULL;
    for (int64_t column = 0, i = 0; column < p->n; column++)
        for (int64_t row = 0; row < p->m; row++, i++) {
            float value = p->alpha * values[i];
            if (c)
                value += p->beta * c[i];
            if (bias)
                value += bias[row];
            values[i] = p->relu && value < 0 ? 0 : value;
        }
    tensor_store(&p->operands[OPERAND_D], values, 1, 0);
    free(c);
    free(bias);
}

static void run_product(const void *arguments) {
    const Product *p = arguments;
    // Only the start: filling tens of megabytes would cost more than most products.
    if (p->workspace.bytes)
        memset(p->workspace.start, POISON, (size_t)min64(SCRIBBLE_BYTES, (int64_t)p->workspace.bytes));
    Matrix d = {allocate((size_t)(p->m * p->n) * sizeof(float)), p->m, 1};
    Matrix a = transpose_of_operand(&p->operands[OPERAND_A], p->transpose_a, p->rounding);
    Matrix b = transpose_of_operand(&p->operands[OPERAND_B], p->transpose_b, p->rounding);
    if (p->alpha != 0)
        multiply_add(p->n, p->m, p->k, b, a, d);
    if (p->bias_use == BIAS_SUMS_A || p->bias_use == BIAS_SUMS_B)
        store_row_sums(&p->operands[OPERAND_BIAS], p->bias_use == BIAS_SUMS_A ? transposed(a) : b, p->k);
    finish(p, d.data);
    free(a.data);
    free(b.data);
    free(d.data);
}

static bool is_in_place(const Product *p) {
    return p->operands[OPERAND_C].data == p->operands[OPERAND_D].data;
}

// In place, D stands for C.
static bool is_used(const Product *p, Operand operand) {
    if (operand == OPERAND_C)
        return p->beta != 0 && !is_in_place(p);
    return operand != OPERAND_BIAS || p->bias_use != BIAS_UNUSED;
}

static bool is_written(const Product *p, Operand operand) {
    return operand == OPERAND_D || (operand == OPERAND_BIAS && p->bias_use != BIAS_ADDED);
}

static const char *name_of(const Product *p, Operand operand) {
    static const char *const names[OPERANDS] = {"A", "B", "C", "D", "the bias"};
    return names[operand == OPERAND_D && is_in_place(p) ? OPERAND_C : operand];
}

static void check_operand(const Product *p, Operand operand) {
    const Tensor *tensor = &p->operands[operand];
    size_t element = type_bytes(tensor->type), alignment = p->alignments[operand];
    require_device_span(tensor_span(tensor), alignment > element ? alignment : element, name_of(p, operand));
    Span solid = tensor_solid_span(tensor);
    if (spans_overlap(solid, p->workspace))
        violation("%s: %s overlaps the workspace", p->call, name_of(p, operand));
    for (Operand output = OPERAND_D; output < OPERANDS; output++)
        if (output != operand && is_used(p, output) && is_written(p, output) &&
            spans_overlap(solid, tensor_solid_span(&p->operands[output])))
            violation("%s: %s overlaps %s", p->call, name_of(p, operand), name_of(p, output));
}

cublasStatus_t product_submit(cudaStream_t stream, const Product *product) {
    stream_check(stream);
    object_check_current(stream, OBJECT_STREAM);
    require_device_span(product->workspace, WORKSPACE_ALIGNMENT, "the workspace");
    Work *work = work_create(WORK_LIBRARY, product->call, run_product, product, sizeof *product);
    for (Operand operand = OPERAND_A; operand < OPERANDS; operand++) {
        if (!is_used(product, operand))
            continue;
        check_operand(product, operand);
        work_declare(work, tensor_solid_span(&product->operands[operand]), is_written(product, operand));
    }
    work_declare(work, product->workspace, true);
    return stream_submit(stream, work) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}
