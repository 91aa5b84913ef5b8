// cuBLAS: handles, and the general matrix product.
#include "tests/cudasim/capture.h"
#include "tests/cudasim/matrix.h"
#include "tests/cudasim/tensor.h"

#include <cublas_v2.h>
#include <stdlib.h>
#include <string.h>

enum { WORKSPACE_ALIGNMENT = 256, SCRIBBLE_BYTES = 16 << 10 };

struct cublasContext {
    Object object;
    cudaStream_t stream;
    Span workspace;
    bool has_workspace; // which may be empty
    bool math_allows_tf32;
};

typedef struct {
    Tensor a, b, c; // as stored: columns, then rows
    bool transpose_a, transpose_b;
    int m, n, k;
    float alpha, beta;
    Rounding rounding;
    Span workspace;
} Product;

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    TRACE();
    if (!handle)
        return CUBLAS_STATUS_INVALID_VALUE;
    if (device_status() != cudaSuccess || capture_forbid_unsafe_call() != cudaSuccess)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = object_create(OBJECT_CUBLAS, sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    TRACE();
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    object_check(handle, OBJECT_CUBLAS);
    if (capture_forbid_unsafe_call() == cudaSuccess)
        schedule_wait_for_all();
    object_destroy(&handle->object);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    TRACE();
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    object_check(handle, OBJECT_CUBLAS);
    handle->stream = streamId;
    handle->workspace = (Span){0};
    handle->has_workspace = false;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t workspaceSizeInBytes) {
    TRACE_WITH("bytes=%zu", workspaceSizeInBytes);
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    object_check_current(handle, OBJECT_CUBLAS);
    if ((uintptr_t)workspace % WORKSPACE_ALIGNMENT)
        return CUBLAS_STATUS_INVALID_VALUE;
    handle->workspace = span_at(workspace, workspaceSizeInBytes);
    handle->has_workspace = workspace != NULL;
    require_device_span(handle->workspace, WORKSPACE_ALIGNMENT, "the workspace");
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    TRACE();
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    object_check(handle, OBJECT_CUBLAS);
    unsigned base = mode & ~(unsigned)CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    if (base != CUBLAS_DEFAULT_MATH && base != CUBLAS_PEDANTIC_MATH && base != CUBLAS_TF32_TENSOR_OP_MATH)
        return CUBLAS_STATUS_INVALID_VALUE;
    handle->math_allows_tf32 = base == CUBLAS_TF32_TENSOR_OP_MATH;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value) {
    TRACE();
    if (!value || (unsigned)type > PATCH_LEVEL)
        return CUBLAS_STATUS_INVALID_VALUE;
    *value = (const int[]){CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH}[type];
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
    TRACE();
    switch (status) {
    case CUBLAS_STATUS_SUCCESS:
        return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED:
        return "the library was not initialized";
    case CUBLAS_STATUS_INVALID_VALUE:
        return "an unsupported value or parameter was passed to the function";
    case CUBLAS_STATUS_EXECUTION_FAILED:
        return "the function failed to launch on the GPU";
    case CUBLAS_STATUS_NOT_SUPPORTED:
        return "the requested functionality is not supported";
    default:
        return "an internal operation failed";
    }
}

// The dense form of a stored matrix is row-major for its transpose.
static Matrix transpose_of_operand(const Tensor *stored, bool transpose, Rounding rounding) {
    Matrix matrix = {tensor_load(stored, rounding), stored->sizes[3], 1};
    return transpose ? transposed(matrix) : matrix;
}

static void run_product(const void *arguments) {
    const Product *p = arguments;
    // Only the start: filling tens of megabytes would cost more than most products.
    if (p->workspace.bytes)
        memset(p->workspace.start, POISON, (size_t)min64(SCRIBBLE_BYTES, (int64_t)p->workspace.bytes));
    Matrix c = {allocate((size_t)tensor_count(&p->c) * sizeof(float)), p->m, 1};
    if (p->alpha != 0) {
        Matrix a = transpose_of_operand(&p->a, p->transpose_a, p->rounding);
        Matrix b = transpose_of_operand(&p->b, p->transpose_b, p->rounding);
        multiply_add(p->n, p->m, p->k, b, a, c);
        free(a.data);
        free(b.data);
    }
    tensor_store(&p->c, c.data, p->alpha, p->beta);
    free(c.data);
}

static Tensor stored_matrix(const void *data, cudaDataType type, int rows, int columns, int leading,
                            bool transpose) {
    return (Tensor){type == CUDA_R_16F    ? TYPE_FP16
                    : type == CUDA_R_16BF ? TYPE_BF16
                                          : TYPE_FP32,
                    {1, 1, transpose ? rows : columns, transpose ? columns : rows},
                    {0, 0, leading, 1},
                    (void *)data};
}

static bool has_room_for_rows(const Tensor *stored) {
    return stored->strides[2] >= 1 && stored->strides[2] >= stored->sizes[3];
}

static bool types_are_supported(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t compute) {
    if (a != b || (c != a && c != CUDA_R_32F))
        return false;
    if (compute == CUBLAS_COMPUTE_32F_FAST_TF32)
        return a == CUDA_R_32F;
    if (compute != CUBLAS_COMPUTE_32F && compute != CUBLAS_COMPUTE_32F_PEDANTIC)
        return false;
    return a == CUDA_R_32F || a == CUDA_R_16F || (a == CUDA_R_16BF && settings()->arch >= 80);
}

static Rounding rounding_for(cublasHandle_t handle, cublasComputeType_t compute) {
    bool asked = compute == CUBLAS_COMPUTE_32F_FAST_TF32 ||
                 (compute == CUBLAS_COMPUTE_32F && handle->math_allows_tf32);
    return asked && settings()->arch >= 80 ? ROUND_TF32 : ROUND_NONE;
}

static cublasStatus_t submit_product(cublasHandle_t handle, const Product *product) {
    stream_check(handle->stream);
    object_check_current(handle->stream, OBJECT_STREAM);
    if (capture_includes(handle->stream) && !handle->has_workspace)
        violation("cublasGemmEx: captured without a workspace; cublasSetStream discards an earlier one");
    require_device_span(product->workspace, WORKSPACE_ALIGNMENT, "the workspace");

    Work *work = work_create(WORK_LIBRARY, "cublasGemmEx", run_product, product, sizeof *product);
    const Tensor *matrices[] = {&product->a, &product->b, &product->c};
    for (size_t i = 0; i < COUNT_OF(matrices); i++) {
        const char *name = (const char *[]){"A", "B", "C"}[i];
        bool is_output = matrices[i] == &product->c;
        Span solid = tensor_solid_span(matrices[i]);
        require_device_span(tensor_span(matrices[i]), type_bytes(matrices[i]->type), name);
        if (spans_overlap(solid, product->workspace))
            violation("cublasGemmEx: %s overlaps the workspace", name);
        if (!is_output && spans_overlap(solid, tensor_solid_span(&product->c)))
            violation("cublasGemmEx: %s overlaps C", name);
        work_declare(work, solid, is_output);
    }
    work_declare(work, product->workspace, true);
    return stream_submit(handle->stream, work) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m,
                            int n, int k, const void *alpha, const void *A, cudaDataType Atype, int lda,
                            const void *B, cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo) {
    TRACE_WITH("m=%d n=%d k=%d", m, n, k);
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    object_check_current(handle, OBJECT_CUBLAS);
    if ((unsigned)transa > CUBLAS_OP_C || (unsigned)transb > CUBLAS_OP_C || m < 0 || n < 0 || k < 0 ||
        !alpha || !beta)
        return CUBLAS_STATUS_INVALID_VALUE;
    Product product = {
        .a = stored_matrix(A, Atype, m, k, lda, transa != CUBLAS_OP_N),
        .b = stored_matrix(B, Btype, k, n, ldb, transb != CUBLAS_OP_N),
        .c = stored_matrix(C, Ctype, m, n, ldc, false),
        .transpose_a = transa != CUBLAS_OP_N,
        .transpose_b = transb != CUBLAS_OP_N,
        .m = m,
        .n = n,
        .k = k,
        .alpha = *(const float *)alpha,
        .beta = *(const float *)beta,
        .rounding = rounding_for(handle, computeType),
        .workspace = handle->workspace,
    };
    if (!has_room_for_rows(&product.a) || !has_room_for_rows(&product.b) || !has_room_for_rows(&product.c))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (!types_are_supported(Atype, Btype, Ctype, computeType) ||
        (algo != CUBLAS_GEMM_DEFAULT && algo != CUBLAS_GEMM_DEFAULT_TENSOR_OP))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (device_status() != cudaSuccess)
        return CUBLAS_STATUS_EXECUTION_FAILED;
    return m && n ? submit_product(handle, &product) : CUBLAS_STATUS_SUCCESS;
}
