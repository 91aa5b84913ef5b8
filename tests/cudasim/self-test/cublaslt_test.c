#include "tests/cudasim/self-test/cases.h"

#include <cublasLt.h>
#include <math.h>
#include <stdint.h>

enum { M = 5, N = 7, K = 3, ROOM = 64, WORKSPACE_BYTES = 4096 };

// D[M, N] from A[M, K], as stored, and B[N, K], transposed: the form that both bias gradients accept.
typedef struct {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a_layout, b_layout, d_layout;
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulHeuristicResult_t found[3];
    int found_count;
    float *a, *b, *c, *d, *bias, *workspace;
} Matmul;

static float sample(int operand, int i) {
    return (float)((i * i + operand * (i + 2)) % 7 - 3);
}

static float *samples(int operand) {
    float values[ROOM], *device = device_floats(ROOM);
    for (int i = 0; i < ROOM; i++)
        values[i] = sample(operand, i);
    upload(device, values, sizeof values);
    return device;
}

static void set(const Matmul *x, cublasLtMatmulDescAttributes_t attribute, int32_t value) {
    OK(cublasLtMatmulDescSetAttribute(x->operation, attribute, &value, sizeof value));
}

static void set_bias(const Matmul *x, const float *bias) {
    OK(cublasLtMatmulDescSetAttribute(x->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias));
}

static void lay_out(cublasLtMatrixLayout_t *layout, cudaDataType type, int rows, int columns) {
    OK(cublasLtMatrixLayoutDestroy(*layout));
    OK(cublasLtMatrixLayoutCreate(layout, type, (uint64_t)rows, (uint64_t)columns, rows));
}

static Matmul open_matmul(int epilogue) {
    Matmul x = {.a = samples(1),
                .b = samples(2),
                .c = samples(3),
                .d = samples(3),
                .bias = samples(4),
                .workspace = device_floats(WORKSPACE_BYTES / sizeof(float))};
    OK(cublasLtCreate(&x.handle));
    OK(cublasLtMatmulDescCreate(&x.operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    set(&x, CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_T);
    set(&x, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    set_bias(&x, x.bias);
    lay_out(&x.a_layout, CUDA_R_32F, M, K);
    lay_out(&x.b_layout, CUDA_R_32F, N, K);
    lay_out(&x.d_layout, CUDA_R_32F, M, N);
    OK(cublasLtMatmulPreferenceCreate(&x.preference));
    OK(cublasLtMatmulPreferenceSetAttribute(x.preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                            &(uint64_t){WORKSPACE_BYTES}, sizeof(uint64_t)));
    return x;
}

static void close_matmul(const Matmul *x) {
    OK(cublasLtMatmulPreferenceDestroy(x->preference));
    OK(cublasLtMatrixLayoutDestroy(x->a_layout));
    OK(cublasLtMatrixLayoutDestroy(x->b_layout));
    OK(cublasLtMatrixLayoutDestroy(x->d_layout));
    OK(cublasLtMatmulDescDestroy(x->operation));
    OK(cublasLtDestroy(x->handle));
}

static cublasStatus_t search(Matmul *x) {
    return cublasLtMatmulAlgoGetHeuristic(x->handle, x->operation, x->a_layout, x->b_layout, x->d_layout,
                                          x->d_layout, x->preference, 3, x->found, &x->found_count);
}

static cublasStatus_t multiply(const Matmul *x, int choice, float beta, size_t workspace_bytes) {
    return cublasLtMatmul(x->handle, x->operation, &(float){2}, x->a, x->a_layout, x->b, x->b_layout, &beta,
                          x->c, x->d_layout, x->d, x->d_layout, &x->found[choice].algo, x->workspace,
                          workspace_bytes, stream);
}

static void expect_product(const Matmul *x, int epilogue, float beta) {
    float d[N][M];
    download(d, x->d, sizeof d);
    for (int j = 0; j < N; j++)
        for (int i = 0; i < M; i++) {
            float wanted =
                beta * sample(3, j * M + i) + (epilogue & CUBLASLT_EPILOGUE_BIAS ? sample(4, i) : 0);
            for (int k = 0; k < K; k++)
                wanted += 2 * sample(1, k * M + i) * sample(2, k * N + j);
            EXPECT(d[j][i] == (epilogue & CUBLASLT_EPILOGUE_RELU ? fmaxf(wanted, 0) : wanted));
        }
}

static void expect_bias(const Matmul *x, int epilogue) {
    float bias[ROOM];
    download(bias, x->bias, sizeof bias);
    int length = epilogue == CUBLASLT_EPILOGUE_BGRADA ? M : epilogue == CUBLASLT_EPILOGUE_BGRADB ? N : 0;
    for (int i = 0; i < ROOM; i++) {
        float sum = 0;
        for (int k = 0; k < K; k++)
            sum += sample(epilogue == CUBLASLT_EPILOGUE_BGRADA ? 1 : 2, k * length + i);
        EXPECT(bias[i] == (i < length ? sum : sample(4, i)));
    }
}

static void applies_epilogue(int epilogue) {
    Matmul x = open_matmul(epilogue);
    OK(search(&x));
    EXPECT(x.found_count == 2 && !x.found[0].workspaceSize && x.found[1].workspaceSize);
    float *c = x.c;
    for (int round = 0; round < 3; round++) {
        float beta = round == 2 ? 0 : 1;
        x.c = round == 1 ? c : x.d;
        OK(multiply(&x, round % 2, beta, WORKSPACE_BYTES));
        expect_product(&x, epilogue, beta);
        expect_bias(&x, epilogue);
    }
    close_matmul(&x);
}

static void bias_has_the_type_of_d(int variant) {
    (void)variant;
    Matmul x = open_matmul(CUBLASLT_EPILOGUE_BIAS);
    lay_out(&x.a_layout, CUDA_R_16BF, 1, 1);
    lay_out(&x.b_layout, CUDA_R_16BF, 1, 1);
    lay_out(&x.d_layout, CUDA_R_16BF, 1, 1);
    uint16_t one = 0x3f80, result;
    upload(x.a, &one, sizeof one);
    upload(x.b, &one, sizeof one);
    upload(x.bias, &one, sizeof one);
    OK(search(&x));
    OK(multiply(&x, 0, 0, 0));
    download(&result, x.d, sizeof result);
    EXPECT(result == 0x4040);
    lay_out(&x.d_layout, CUDA_R_32F, 1, 1);
    EXPECT(multiply(&x, 0, 0, 0) == CUBLAS_STATUS_INVALID_VALUE);
    OK(search(&x));
    OK(multiply(&x, 0, 0, 0));
    EXPECT(first_value(x.d) != 3);
    upload(x.bias, &(float){1}, sizeof(float));
    OK(multiply(&x, 0, 0, 0));
    EXPECT(first_value(x.d) == 3);
    close_matmul(&x);
}

static void refuses(int variant) {
    (void)variant;
    Matmul x = open_matmul(CUBLASLT_EPILOGUE_BGRADB);
    OK(search(&x));
    EXPECT(multiply(&x, 1, 0, 0) == CUBLAS_STATUS_INVALID_VALUE);
    set_bias(&x, NULL);
    EXPECT(multiply(&x, 0, 0, 0) == CUBLAS_STATUS_INVALID_VALUE);
    EXPECT(cublasLtMatmulPreferenceSetAttribute(x.preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                &(int){0}, sizeof(int)) == CUBLAS_STATUS_INVALID_VALUE);
    set(&x, CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N);
    EXPECT(search(&x) == CUBLAS_STATUS_INVALID_VALUE);
    lay_out(&x.b_layout, CUDA_R_32F, K, N);
    EXPECT(search(&x) == CUBLAS_STATUS_NOT_SUPPORTED && !x.found_count);
    set(&x, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BGRADA);
    OK(search(&x));
    set(&x, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    lay_out(&x.a_layout, CUDA_R_32F, K, M);
    EXPECT(search(&x) == CUBLAS_STATUS_NOT_SUPPORTED);
    set(&x, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT);
    OK(search(&x));
    lay_out(&x.d_layout, CUDA_R_16F, M, N);
    EXPECT(search(&x) == CUBLAS_STATUS_NOT_SUPPORTED);
    close_matmul(&x);
}

static void capture_freezes_bias(int variant) {
    (void)variant;
    Matmul x = open_matmul(CUBLASLT_EPILOGUE_BIAS);
    OK(search(&x));
    begin_capture();
    OK(multiply(&x, 0, 0, 0));
    cudaGraphExec_t graph = end_capture();
    set_bias(&x, x.a);
    OK(cudaGraphLaunch(graph, stream));
    expect_product(&x, CUBLASLT_EPILOGUE_BIAS, 0);
    OK(cudaGraphExecDestroy(graph));
    close_matmul(&x);
}

enum { WARNED_OF_SHIFT, SHIFTED_A, SHIFTED_BIAS, SHORT_BIAS, BIAS_IN_D, C_ACROSS_D, BIAS_RACES };

static void points(int flaw) {
    Matmul x = open_matmul(CUBLASLT_EPILOGUE_BGRADB);
    if (flaw == WARNED_OF_SHIFT)
        OK(cublasLtMatmulPreferenceSetAttribute(x.preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                                                &(uint32_t){sizeof(float)}, sizeof(uint32_t)));
    OK(search(&x));
    x.a += flaw == WARNED_OF_SHIFT || flaw == SHIFTED_A;
    if (flaw == SHIFTED_BIAS)
        set_bias(&x, x.bias + 1);
    if (flaw == SHORT_BIAS)
        set_bias(&x, device_floats(M));
    if (flaw == BIAS_IN_D)
        set_bias(&x, x.d);
    if (flaw == C_ACROSS_D)
        x.c = x.d + 4;
    OK(cudaStreamSynchronize(stream));
    if (flaw == BIAS_RACES)
        OK(cudaMemcpyAsync(pinned_floats(1), x.bias, sizeof(float), cudaMemcpyDeviceToHost, other_stream));
    OK(multiply(&x, 0, 1, 0));
    close_matmul(&x);
}

const Case cublaslt_cases[] = {
    {"cublaslt: no epilogue", applies_epilogue, CUBLASLT_EPILOGUE_DEFAULT},
    {"cublaslt: a bias", applies_epilogue, CUBLASLT_EPILOGUE_BIAS},
    {"cublaslt: ReLU", applies_epilogue, CUBLASLT_EPILOGUE_RELU},
    {"cublaslt: a bias and ReLU", applies_epilogue, CUBLASLT_EPILOGUE_RELU_BIAS},
    {"cublaslt: the sums of A", applies_epilogue, CUBLASLT_EPILOGUE_BGRADA},
    {"cublaslt: the sums of B", applies_epilogue, CUBLASLT_EPILOGUE_BGRADB},
    {"cublaslt: GELU", applies_epilogue, CUBLASLT_EPILOGUE_GELU, "is not simulated"},
    {"cublaslt: the bias's type", bias_has_the_type_of_d},
    {"cublaslt: refusals", refuses},
    {"cublaslt: capture freezes the bias", capture_freezes_bias},
    {"cublaslt: alignment as promised", points, WARNED_OF_SHIFT},
    {"cublaslt: less alignment than promised", points, SHIFTED_A, "is not aligned to 16"},
    {"cublaslt: a bias that lost alignment", points, SHIFTED_BIAS, "is not aligned to 16"},
    {"cublaslt: a short bias", points, SHORT_BIAS, "the bias leaves its allocation"},
    {"cublaslt: a bias within D", points, BIAS_IN_D, "D overlaps the bias"},
    {"cublaslt: C across D", points, C_ACROSS_D, "C overlaps D"},
    {"cublaslt: a race for the bias gradient", points, BIAS_RACES, "race: "},
    {"cublaslt: the trace", points, SHORT_BIAS, "\ncublasLtMatmul m=5 n=7 k=3\n",
     "CUDASIM_TRACE=/dev/stderr"},
    {0},
};
