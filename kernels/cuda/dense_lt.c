// Candidates for the products of dense layers, through cuBLASLt. It offers a choice of algorithms, and
// epilogues: a bias, a sum and ReLU after a product, or the bias gradient beside the weight's. Its GELU is
// the tanh approximation, which ours is only on request.
#include <stdlib.h>

#include "kernels/cuda/device.h"
#include "kernels/cuda/product.h"

enum { ALGORITHMS = 3, LEAST_ALIGNMENT = 16 };

// As in cuda_multiply, cuBLASLt's A is our b, and its B our a.
typedef struct {
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t b, a, c;
    cublasLtMatmulAlgo_t algorithm;
} Plan;

// A call is a product, a product and its epilogue, or a bias gradient and then the weight's.
static bool sums_bias(const CudaCall *call) {
    return !call->op->type->is_linear;
}

static const Op *epilogue_op(const CudaCall *call) {
    return call->op_count > 1 && !sums_bias(call) ? &call->op[1] : NULL;
}

static cublasLtEpilogue_t epilogue_of(const CudaCall *call) {
    const Op *op = epilogue_op(call);
    if (!op)
        return sums_bias(call) ? CUBLASLT_EPILOGUE_BGRADB : CUBLASLT_EPILOGUE_DEFAULT;
    if (op->activation.kind == ACTIVATION_RELU)
        return op->in[BIAS_VALUES] ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    return op->in[BIAS_VALUES] ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

static bool set(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t name, uint32_t value) {
    return blas_check(cublasLtMatmulDescSetAttribute(product, name, &value, sizeof value),
                      "describe a product");
}

// `matrix` is [rows, columns] as the product sees it.
static bool describe_matrix(cublasLtMatrixLayout_t *layout, DType dtype, Matrix matrix, int rows,
                            int columns) {
    return blas_check(cublasLtMatrixLayoutCreate(
                          layout, cuda_data_type(dtype), (uint64_t)(matrix.transposed ? rows : columns),
                          (uint64_t)(matrix.transposed ? columns : rows), matrix.stride),
                      "describe a matrix");
}

static bool describe(Plan *plan, const CudaCall *call) {
    const Product p = dense_product(&call->op[sums_bias(call)], NULL);
    return blas_check(cublasLtMatmulDescCreate(&plan->product, blas_compute_type(call), CUDA_R_32F),
                      "describe a product") &&
           set(plan->product, CUBLASLT_MATMUL_DESC_TRANSA, p.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           set(plan->product, CUBLASLT_MATMUL_DESC_TRANSB, p.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           set(plan->product, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(call)) &&
           describe_matrix(&plan->b, p.input_dtype, p.b, p.depth, p.columns) &&
           describe_matrix(&plan->a, p.input_dtype, p.a, p.rows, p.depth) &&
           describe_matrix(&plan->c, p.output_dtype, (Matrix){.stride = p.columns}, p.rows, p.columns);
}

static bool prefer(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name,
                   const void *value, size_t bytes) {
    return blas_check(cublasLtMatmulPreferenceSetAttribute(preference, name, value, bytes),
                      "take our limits");
}

// A product that is split along its depth must add up its parts in fp32.
static bool set_limits(cublasLtMatmulPreference_t preference) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    const uint64_t workspace = BLAS_WORKSPACE_BYTES;
    const uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, alignment = LEAST_ALIGNMENT;
    bool ok = prefer(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof workspace) &&
              prefer(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &schemes, sizeof schemes);
    for (int i = 0; ok && i < COUNT_OF(alignments); i++)
        ok = prefer(preference, alignments[i], &alignment, sizeof alignment);
    return ok;
}

static bool choose_algorithm(Plan *plan, const CudaCall *call) {
    cublasLtMatmulPreference_t preference = NULL;
    cublasLtMatmulHeuristicResult_t ranking[ALGORITHMS];
    int count = 0;
    if (!blas_check(cublasLtMatmulPreferenceCreate(&preference), "take our limits"))
        return false;
    bool ok =
        set_limits(preference) &&
        blas_check(cublasLtMatmulAlgoGetHeuristic(call->device->blas_lt, plan->product, plan->b, plan->a,
                                                  plan->c, plan->c, preference, ALGORITHMS, ranking, &count),
                   "find an algorithm") &&
        (call->variant < count || fail("cuBLASLt offers no such algorithm"));
    cublasLtMatmulPreferenceDestroy(preference);
    if (ok)
        plan->algorithm = ranking[call->variant].algo;
    return ok;
}

static bool prepare(CudaCall *call) {
    Plan *plan = call->plan = calloc(1, sizeof *plan);
    return plan ? describe(plan, call) && choose_algorithm(plan, call) : fail("out of memory");
}

static void discard(CudaCall *call) {
    Plan *plan = call->plan;
    if (!plan)
        return;
    for (cublasLtMatrixLayout_t *layout = (cublasLtMatrixLayout_t[]){plan->b, plan->a, plan->c, NULL};
         *layout; layout++)
        cublasLtMatrixLayoutDestroy(*layout);
    if (plan->product)
        cublasLtMatmulDescDestroy(plan->product);
    free(plan);
}

// A bias, and its gradient, have the type of the result.
static bool run(const CudaCall *call, const Operands *data) {
    const Plan *plan = call->plan;
    const Op *epilogue = epilogue_op(call);
    const Product p = dense_product(&call->op[sums_bias(call)], &data[sums_bias(call)]);
    const void *bias = sums_bias(call) ? data->out[BIAS_VALUES] : epilogue ? library_bias(&data[1]) : NULL;
    const void *addend = epilogue ? data[1].in[OP_ADDEND] : p.accumulate ? p.c : NULL;
    void *result = epilogue ? data[1].out[0] : p.c;
    const float one = 1, beta = addend ? 1 : 0;
    return (!bias || blas_check(cublasLtMatmulDescSetAttribute(
                                    plan->product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias),
                                "take a bias")) &&
           blas_check(cublasLtMatmul(call->device->blas_lt, plan->product, &one, p.b.values, plan->b,
                                     p.a.values, plan->a, &beta, addend ? addend : result, plan->c, result,
                                     plan->c, &plan->algorithm, call->branch->blas_workspace,
                                     BLAS_WORKSPACE_BYTES, call->stream),
                      "multiply");
}

static int match_product(const Device *device, OpSpan rest) {
    (void)device;
    return span_has(rest, 0, "dense") || span_has(rest, 0, "dense_backward");
}

const CudaKernel dense_lt_kernel = {
    .run = run,
    .prepare = prepare,
    .discard = discard,
    .name = "cuBLASLt",
    .match = match_product,
    .variants = ALGORITHMS,
    .is_library = true,
};

static int match_epilogue(const Device *device, OpSpan rest) {
    if (!match_product(device, rest) || !rest.ops->out[0] ||
        !(span_continues(rest, 1, "bias") || span_continues(rest, 1, "pointwise")))
        return 0;
    const Op *op = &rest.ops[1];
    const bool suits = !op->in[OP_GATE] && op->in[0]->readers == 1 &&
                       (op->activation.kind == ACTIVATION_NONE || op->activation.kind == ACTIVATION_RELU);
    return suits ? 2 : 0;
}

const CudaKernel dense_epilogue_kernel = {
    .run = run,
    .prepare = prepare,
    .discard = discard,
    .name = "cuBLASLt with epilogue",
    .match = match_epilogue,
    .variants = ALGORITHMS,
    .is_library = true,
};

// Its bias gradient cannot be added to an earlier one.
static int match_gradients(const Device *device, OpSpan rest) {
    (void)device;
    if (!span_has(rest, 1, "dense_backward"))
        return 0;
    const Op *to_bias = &rest.ops[0], *to_weight = &rest.ops[1];
    const bool suits = to_weight->out[LINEAR_WEIGHT] && to_weight->in[0] == to_bias->in[0] &&
                       !to_bias->accumulate &&
                       to_weight->out[LINEAR_WEIGHT]->dtype == to_bias->out[BIAS_VALUES]->dtype;
    return suits ? 2 : 0;
}

const CudaKernel dense_gradients_kernel = {
    .op = "bias_backward",
    .run = run,
    .prepare = prepare,
    .discard = discard,
    .name = "cuBLASLt with bias gradient",
    .match = match_gradients,
    .variants = ALGORITHMS,
    .is_library = true,
};
