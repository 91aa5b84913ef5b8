// cuBLASLt: descriptors, a heuristic with two answers, and the product with an epilogue.
#include "tests/cudasim/capture.h"
#include "tests/cudasim/product.h"

#include <cublasLt.h>
#include <string.h>

enum {
    DEFAULT_PROMISE = 256, // of alignment, when a preference says nothing
    WIDEST_ACCESS = 16,    // no algorithm needs more alignment than this
    SECOND_WORKSPACE_BYTES = 1024,
};

static const uint64_t ALGORITHM_SIGNATURE = 0x6f676c61746c6221;

typedef struct {
    Object object;
    cublasComputeType_t compute;
    cudaDataType scale;
    int32_t transpose_a, transpose_b;
    uint32_t epilogue;
    void *bias;
} Operation;

typedef struct {
    Object object;
    cudaDataType type;
    int64_t rows, columns, leading;
} Layout;

typedef struct {
    Object object;
    uint64_t workspace_bytes;
    uint32_t reduction_schemes; // which no algorithm here uses
    uint32_t alignments[OPERAND_BIAS];
} Preference;

// The contents of a cublasLtMatmulAlgo_t.
typedef struct {
    uint64_t signature, workspace_bytes;
    cublasComputeType_t compute;
    Type input, output;
    uint8_t alignments[OPERANDS];
} Algorithm;

_Static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t), "an algorithm must fit its opaque form");

static void *checked(void *handle, ObjectKind kind) {
    object_check(handle, kind);
    return handle;
}

static cublasStatus_t destroy(void *handle, ObjectKind kind) {
    if (handle)
        object_destroy(checked(handle, kind));
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set_field(void *field, size_t field_bytes, const void *value, size_t bytes) {
    if (!value || bytes != field_bytes)
        return CUBLAS_STATUS_INVALID_VALUE;
    memcpy(field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

#define SET(field) set_field(&(field), sizeof(field), buf, sizeInBytes)

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
    TRACE();
    if (!lightHandle)
        return CUBLAS_STATUS_INVALID_VALUE;
    if (device_status() != cudaSuccess || capture_forbid_unsafe_call() != cudaSuccess)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *lightHandle = object_create(OBJECT_LT, sizeof(Object));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
    TRACE();
    if (!lightHandle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    if (capture_forbid_unsafe_call() == cudaSuccess)
        schedule_wait_for_all();
    return destroy(lightHandle, OBJECT_LT);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc, cublasComputeType_t computeType,
                                        cudaDataType_t scaleType) {
    TRACE();
    if (!matmulDesc)
        return CUBLAS_STATUS_INVALID_VALUE;
    Operation *operation = object_create(OBJECT_LT_OPERATION, sizeof *operation);
    operation->compute = computeType;
    operation->scale = scaleType;
    operation->epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    *matmulDesc = (void *)operation;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
    TRACE();
    return destroy(matmulDesc, OBJECT_LT_OPERATION);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes) {
    TRACE();
    Operation *operation = checked(matmulDesc, OBJECT_LT_OPERATION);
    switch (attr) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
        return SET(operation->transpose_a);
    case CUBLASLT_MATMUL_DESC_TRANSB:
        return SET(operation->transpose_b);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return SET(operation->epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
        return SET(operation->bias);
    default:
        violation("%s: attribute %d is not simulated", current_call(), (int)attr);
    }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t ld) {
    TRACE();
    if (!matLayout)
        return CUBLAS_STATUS_INVALID_VALUE;
    Layout *layout = object_create(OBJECT_LT_LAYOUT, sizeof *layout);
    *layout = (Layout){.object = layout->object,
                       .type = type,
                       .rows = (int64_t)rows,
                       .columns = (int64_t)cols,
                       .leading = ld};
    *matLayout = (void *)layout;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
    TRACE();
    return destroy(matLayout, OBJECT_LT_LAYOUT);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) {
    TRACE();
    if (!pref)
        return CUBLAS_STATUS_INVALID_VALUE;
    Preference *preference = object_create(OBJECT_LT_PREFERENCE, sizeof *preference);
    for (size_t i = 0; i < COUNT_OF(preference->alignments); i++)
        preference->alignments[i] = DEFAULT_PROMISE;
    *pref = (void *)preference;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
    TRACE();
    return destroy(pref, OBJECT_LT_PREFERENCE);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes) {
    TRACE();
    Preference *preference = checked(pref, OBJECT_LT_PREFERENCE);
    switch (attr) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
        return SET(preference->workspace_bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
        return SET(preference->reduction_schemes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
        return SET(preference->alignments[attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES]);
    default:
        violation("%s: attribute %d is not simulated", current_call(), (int)attr);
    }
}

// A cuBLAS handle serves as a cuBLASLt handle too.
static void check_handle(cublasLtHandle_t handle) {
    object_check_current(handle, ((const Object *)handle)->kind == OBJECT_CUBLAS ? OBJECT_CUBLAS : OBJECT_LT);
}

static BiasUse bias_use_of(uint32_t epilogue) {
    switch (epilogue) {
    case CUBLASLT_EPILOGUE_DEFAULT:
    case CUBLASLT_EPILOGUE_RELU:
        return BIAS_UNUSED;
    case CUBLASLT_EPILOGUE_BIAS:
    case CUBLASLT_EPILOGUE_RELU_BIAS:
        return BIAS_ADDED;
    case CUBLASLT_EPILOGUE_BGRADA:
        return BIAS_SUMS_A;
    case CUBLASLT_EPILOGUE_BGRADB:
        return BIAS_SUMS_B;
    default:
        violation("cuBLASLt's epilogue %u is not simulated", epilogue);
    }
}

// What the descriptors say, which is all but the matrices' addresses, the scales and the workspace.
typedef struct {
    const Operation *operation;
    const Layout *layouts[OPERAND_BIAS];
    Product product;
} Problem;

static Problem problem_of(void *descriptor, void *const layouts[OPERAND_BIAS]) {
    const Operation *operation = checked(descriptor, OBJECT_LT_OPERATION);
    Problem problem = {
        .operation = operation,
        .product =
            {
                .call = "cublasLtMatmul",
                .transpose_a = operation->transpose_a != CUBLAS_OP_N,
                .transpose_b = operation->transpose_b != CUBLAS_OP_N,
                .bias_use = bias_use_of(operation->epilogue),
                .relu = operation->epilogue & CUBLASLT_EPILOGUE_RELU,
                .rounding = product_rounding(operation->compute == CUBLAS_COMPUTE_32F_FAST_TF32),
            },
    };
    Product *p = &problem.product;
    for (Operand i = OPERAND_A; i < OPERAND_BIAS; i++) {
        const Layout *layout = problem.layouts[i] = checked(layouts[i], OBJECT_LT_LAYOUT);
        p->operands[i] =
            stored_matrix(NULL, layout->type, layout->rows, layout->columns, layout->leading, false);
    }
    const Layout *a = problem.layouts[OPERAND_A], *d = problem.layouts[OPERAND_D];
    p->m = d->rows;
    p->n = d->columns;
    p->k = p->transpose_a ? a->rows : a->columns;
    int64_t length = p->bias_use == BIAS_SUMS_B ? p->n : p->m;
    p->operands[OPERAND_BIAS] = stored_matrix(operation->bias, d->type, length, 1, length, false);
    return problem;
}

static bool has_shape(const Layout *layout, bool transpose, int64_t rows, int64_t columns) {
    return rows >= 0 && columns >= 0 && layout->rows == (transpose ? columns : rows) &&
           layout->columns == (transpose ? rows : columns);
}

static cublasStatus_t check_problem(const Problem *problem) {
    const Operation *operation = problem->operation;
    const Product *p = &problem->product;
    const Layout *a = problem->layouts[OPERAND_A], *b = problem->layouts[OPERAND_B];
    const Layout *c = problem->layouts[OPERAND_C], *d = problem->layouts[OPERAND_D];
    if ((unsigned)operation->transpose_a > CUBLAS_OP_C || (unsigned)operation->transpose_b > CUBLAS_OP_C ||
        !has_shape(a, p->transpose_a, p->m, p->k) || !has_shape(b, p->transpose_b, p->k, p->n) ||
        !has_shape(c, false, p->m, p->n))
        return CUBLAS_STATUS_INVALID_VALUE;
    // A leading dimension of 0 repeats one column of C.
    for (Operand i = OPERAND_A; i < OPERAND_BIAS; i++)
        if (!has_room_for_rows(&p->operands[i]) && (i != OPERAND_C || c->leading))
            return CUBLAS_STATUS_INVALID_VALUE;
    if (c->type != d->type || operation->scale != CUDA_R_32F ||
        !product_types_are_supported(a->type, b->type, d->type, operation->compute))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    // An input is summed only across its stored columns.
    if ((p->bias_use == BIAS_SUMS_A && p->transpose_a) || (p->bias_use == BIAS_SUMS_B && !p->transpose_b))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    return CUBLAS_STATUS_SUCCESS;
}

static uint8_t usable_alignment(uintptr_t promise) {
    return (uint8_t)(1 << __builtin_ctzl(promise | WIDEST_ACCESS));
}

// It relies on all the alignment that it was promised. The bias's address now is the promise for the bias.
static Algorithm algorithm_for(const Problem *problem, const Preference *preference) {
    Algorithm algorithm = {
        .signature = ALGORITHM_SIGNATURE,
        .compute = problem->operation->compute,
        .input = problem->product.operands[OPERAND_A].type,
        .output = problem->product.operands[OPERAND_D].type,
        .alignments[OPERAND_BIAS] = usable_alignment((uintptr_t)problem->operation->bias),
    };
    for (Operand i = OPERAND_A; i < OPERAND_BIAS; i++)
        algorithm.alignments[i] = usable_alignment(preference->alignments[i]);
    return algorithm;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t lightHandle,
                                              cublasLtMatmulDesc_t operationDesc,
                                              cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                              cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                              cublasLtMatmulPreference_t preference, int requestedAlgoCount,
                                              cublasLtMatmulHeuristicResult_t heuristicResultsArray[],
                                              int *returnAlgoCount) {
    TRACE();
    if (!lightHandle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    check_handle(lightHandle);
    const Preference *wishes = checked(preference, OBJECT_LT_PREFERENCE);
    if (requestedAlgoCount <= 0 || !heuristicResultsArray || !returnAlgoCount)
        return CUBLAS_STATUS_INVALID_VALUE;
    *returnAlgoCount = 0;
    Problem problem = problem_of(operationDesc, (void *[]){Adesc, Bdesc, Cdesc, Ddesc});
    cublasStatus_t status = check_problem(&problem);
    if (status != CUBLAS_STATUS_SUCCESS)
        return status;
    Algorithm algorithm = algorithm_for(&problem, wishes);
    *returnAlgoCount = requestedAlgoCount > 1 && wishes->workspace_bytes >= SECOND_WORKSPACE_BYTES ? 2 : 1;
    for (int i = 0; i < *returnAlgoCount; i++) {
        algorithm.workspace_bytes = i ? SECOND_WORKSPACE_BYTES : 0;
        heuristicResultsArray[i] =
            (cublasLtMatmulHeuristicResult_t){.workspaceSize = algorithm.workspace_bytes, .wavesCount = 1};
        memcpy(&heuristicResultsArray[i].algo, &algorithm, sizeof algorithm);
    }
    return CUBLAS_STATUS_SUCCESS;
}

// Of the workspace on offer, only what the algorithm asked for is touched.
static bool adopt_algorithm(Problem *problem, const cublasLtMatmulAlgo_t *opaque) {
    Product *p = &problem->product;
    Algorithm algorithm;
    memcpy(&algorithm, opaque, sizeof algorithm);
    if (algorithm.signature != ALGORITHM_SIGNATURE)
        violation("cublasLtMatmul: the algorithm is not from cublasLtMatmulAlgoGetHeuristic");
    if (algorithm.compute != problem->operation->compute || algorithm.input != p->operands[OPERAND_A].type ||
        algorithm.output != p->operands[OPERAND_D].type || algorithm.workspace_bytes > p->workspace.bytes)
        return false;
    p->workspace.bytes = algorithm.workspace_bytes;
    memcpy(p->alignments, algorithm.alignments, sizeof p->alignments);
    return true;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc, const void *B,
                              cublasLtMatrixLayout_t Bdesc, const void *beta, const void *C,
                              cublasLtMatrixLayout_t Cdesc, void *D, cublasLtMatrixLayout_t Ddesc,
                              const cublasLtMatmulAlgo_t *algo, void *workspace, size_t workspaceSizeInBytes,
                              cudaStream_t stream) {
    LOCK();
    name_call(__func__);
    Problem problem = problem_of(computeDesc, (void *[]){Adesc, Bdesc, Cdesc, Ddesc});
    Product *p = &problem.product;
    trace_call(__func__, "m=%jd n=%jd k=%jd", (intmax_t)p->m, (intmax_t)p->n, (intmax_t)p->k);
    if (!lightHandle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    check_handle(lightHandle);
    cublasStatus_t status = check_problem(&problem);
    if (status != CUBLAS_STATUS_SUCCESS)
        return status;
    if (!alpha || !beta || (p->bias_use != BIAS_UNUSED && !problem.operation->bias) ||
        (C == D && problem.layouts[OPERAND_C]->leading != problem.layouts[OPERAND_D]->leading) ||
        (workspaceSizeInBytes && (!workspace || (uintptr_t)workspace % WORKSPACE_ALIGNMENT)))
        return CUBLAS_STATUS_INVALID_VALUE;
    const void *matrices[] = {A, B, C, D};
    for (Operand i = OPERAND_A; i < OPERAND_BIAS; i++)
        p->operands[i].data = (void *)matrices[i];
    p->alpha = *(const float *)alpha;
    p->beta = *(const float *)beta;
    p->workspace = span_at(workspace, workspaceSizeInBytes);
    require_device_span(p->workspace, WORKSPACE_ALIGNMENT, "the workspace");
    if (algo && !adopt_algorithm(&problem, algo))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (device_status() != cudaSuccess)
        return CUBLAS_STATUS_EXECUTION_FAILED;
    return p->m && p->n ? product_submit(stream, p) : CUBLAS_STATUS_SUCCESS;
}
