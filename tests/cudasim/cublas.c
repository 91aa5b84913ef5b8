// cuBLAS: handles, and the general matrix product.
#include "tests/cudasim/capture.h"
#include "tests/cudasim/product.h"

struct cublasContext {
    Object object;
    cudaStream_t stream;
    Span workspace;
    bool has_workspace; // which may be empty
    bool math_allows_tf32;
};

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

static Rounding rounding_for(cublasHandle_t handle, cublasComputeType_t compute) {
    return product_rounding(compute == CUBLAS_COMPUTE_32F_FAST_TF32 ||
                            (compute == CUBLAS_COMPUTE_32F && handle->math_allows_tf32));
}

static cublasStatus_t submit_product(cublasHandle_t handle, const Product *product) {
    stream_check(handle->stream);
    if (capture_includes(handle->stream) && !handle->has_workspace)
        violation("cublasGemmEx: captured without a workspace; cublasSetStream discards an earlier one");
    return product_submit(handle->stream, product);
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
    Tensor a = stored_matrix(A, Atype, m, k, lda, transa != CUBLAS_OP_N);
    Tensor b = stored_matrix(B, Btype, k, n, ldb, transb != CUBLAS_OP_N);
    Tensor c = stored_matrix(C, Ctype, m, n, ldc, false);
    Product product = {
        .call = "cublasGemmEx",
        .operands = {[OPERAND_A] = a, [OPERAND_B] = b, [OPERAND_C] = c, [OPERAND_D] = c},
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
    if (!has_room_for_rows(&a) || !has_room_for_rows(&b) || !has_room_for_rows(&c))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (!product_types_are_supported(Atype, Btype, Ctype, computeType) ||
        (algo != CUBLAS_GEMM_DEFAULT && algo != CUBLAS_GEMM_DEFAULT_TENSOR_OP))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (device_status() != cudaSuccess)
        return CUBLAS_STATUS_EXECUTION_FAILED;
    return m && n ? submit_product(handle, &product) : CUBLAS_STATUS_SUCCESS;
}
