#include "tests/cudasim/self-test/cases.h"

#include <cublas_v2.h>
#include <stdint.h>

static const float one = 1, zero = 0;

static cublasHandle_t open_handle(void) {
    cublasHandle_t handle;
    OK(cublasCreate(&handle));
    OK(cublasSetStream(handle, stream));
    return handle;
}

enum { WRONG_TRANSPOSE = 1, SHORT_LEADING, LONG_LEADING, HOST_POINTER, IN_PLACE };
enum { R = 19, I = 300, O = 21 };

// Row-major y[R, O] = x[R, I] * w[O, I]ᵀ.
static void dense_layer(int flaw) {
    static float x[R][I], w[O][I], y[R][O];
    for (int i = 0; i < I; i++) {
        for (int r = 0; r < R; r++)
            x[r][i] = (float)((r * 7 + i) % 11 - 5);
        for (int o = 0; o < O; o++)
            w[o][i] = (float)((o * 3 + i * i) % 13 - 6);
    }
    float *device_x = device_floats((size_t)R * I), *device_w = device_floats((size_t)O * I);
    float *device_y = flaw == IN_PLACE ? device_x : device_floats((size_t)R * O);
    upload(device_x, x, sizeof x);
    upload(device_w, w, sizeof w);
    cublasHandle_t handle = open_handle();
    int leading = flaw == WRONG_TRANSPOSE || flaw == SHORT_LEADING ? O : flaw == LONG_LEADING ? I + 1 : I;
    cublasStatus_t status =
        cublasGemmEx(handle, flaw == WRONG_TRANSPOSE ? CUBLAS_OP_N : CUBLAS_OP_T, CUBLAS_OP_N, O, R, I, &one,
                     device_w, CUDA_R_32F, leading, flaw == HOST_POINTER ? x[0] : device_x, CUDA_R_32F, I,
                     &zero, device_y, CUDA_R_32F, O, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    EXPECT(status != CUBLAS_STATUS_INVALID_VALUE);
    download(y, device_y, sizeof y);
    for (int r = 0; r < R; r++)
        for (int o = 0; o < O; o++) {
            float sum = 0;
            for (int i = 0; i < I; i++)
                sum += x[r][i] * w[o][i];
            EXPECT(y[r][o] == sum);
        }
    OK(cublasDestroy(handle));
}

// c = a * b + beta * c for single numbers at the start of three floats.
static cublasStatus_t multiply(cublasHandle_t handle, float *numbers, cudaDataType input, cudaDataType output,
                               cublasComputeType_t compute, float beta) {
    return cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_T, 1, 1, 1, &one, numbers, input, 1, numbers + 1,
                        input, 1, &beta, numbers + 2, output, 1, compute, CUBLAS_GEMM_DEFAULT);
}

static void only_tf32_rounds(int variant) {
    (void)variant;
    cublasHandle_t handle = open_handle();
    float *numbers = device_floats(3), fine = 1 + 0x1p-12f;
    upload(numbers, (float[]){fine, 1}, 2 * sizeof(float));
    OK(multiply(handle, numbers, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F, 0));
    EXPECT(first_value(numbers + 2) == fine);
    OK(multiply(handle, numbers, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, 2));
    EXPECT(first_value(numbers + 2) == 1 + 2 * fine);
    OK(cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH));
    OK(multiply(handle, numbers, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F, 0));
    EXPECT(first_value(numbers + 2) == 1);
    OK(multiply(handle, numbers, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_PEDANTIC, 0));
    EXPECT(first_value(numbers + 2) == fine);
    OK(cublasDestroy(handle));
}

static void sixteen_bits(int variant) {
    (void)variant;
    static const struct {
        cudaDataType type;
        uint16_t a, b, narrow;
        float wide;
    } samples[] = {
        {CUDA_R_16F, 0x3c01, 0xbe00, 0xbe02, -0x1.806p0f}, // a tie goes to the even neighbour
        {CUDA_R_16F, 0x0003, 0x3800, 0x0002, 0x3p-25f},    // also among subnormals
        {CUDA_R_16F, 0x7bff, 0x4000, 0x7c00, 131008},      // overflow
        {CUDA_R_16BF, 0x3f81, 0x3fc0, 0x3fc2, 0x1.83p0f},
    };
    cublasHandle_t handle = open_handle();
    float *numbers = device_floats(3);
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        upload(numbers, &samples[i].a, sizeof(uint16_t));
        upload(numbers + 1, &samples[i].b, sizeof(uint16_t));
        OK(multiply(handle, numbers, samples[i].type, CUDA_R_32F, CUBLAS_COMPUTE_32F, 0));
        EXPECT(first_value(numbers + 2) == samples[i].wide);
        OK(multiply(handle, numbers, samples[i].type, samples[i].type, CUBLAS_COMPUTE_32F, 0));
        uint16_t narrow;
        download(&narrow, numbers + 2, sizeof narrow);
        EXPECT(narrow == samples[i].narrow);
    }
    EXPECT(multiply(handle, numbers, CUDA_R_32F, CUDA_R_16F, CUBLAS_COMPUTE_32F, 0) ==
           CUBLAS_STATUS_NOT_SUPPORTED);
    EXPECT(multiply(handle, numbers, CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F_FAST_TF32, 0) ==
           CUBLAS_STATUS_NOT_SUPPORTED);
    OK(cublasDestroy(handle));
}

static void older_card(int processors) {
    struct cudaDeviceProp properties;
    OK(cudaGetDeviceProperties(&properties, 0));
    EXPECT(properties.multiProcessorCount == processors);
    cublasHandle_t handle = open_handle();
    float *numbers = device_floats(3), fine = 1 + 0x1p-12f;
    upload(numbers, (float[]){fine, 1}, 2 * sizeof(float));
    OK(multiply(handle, numbers, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, 0));
    EXPECT(first_value(numbers + 2) == fine);
    OK(multiply(handle, numbers, CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F, 0));
    EXPECT(multiply(handle, numbers, CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F, 0) ==
           CUBLAS_STATUS_NOT_SUPPORTED);
    OK(cublasDestroy(handle));
}

static void captures_product(int sets_stream_again) {
    cublasHandle_t handle = open_handle();
    float *numbers = device_floats(3), *workspace = device_floats(1024);
    EXPECT(cublasSetWorkspace(handle, workspace + 4, 256) == CUBLAS_STATUS_INVALID_VALUE);
    OK(cublasSetWorkspace(handle, workspace, 4096));
    if (sets_stream_again)
        OK(cublasSetStream(handle, stream));
    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(multiply(handle, numbers, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F, 0));
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphDestroy(graph));
    OK(cublasDestroy(handle));
}

const Case cublas_cases[] = {
    {"cublas: a dense layer", dense_layer, RIGHT},
    {"cublas: a wrong transpose", dense_layer, WRONG_TRANSPOSE, "expected y[r][o] == sum"},
    {"cublas: a short leading dimension", dense_layer, SHORT_LEADING, "CUBLAS_STATUS_INVALID_VALUE"},
    {"cublas: a long leading dimension", dense_layer, LONG_LEADING, "A leaves its allocation"},
    {"cublas: a host pointer", dense_layer, HOST_POINTER, "is not device memory"},
    {"cublas: a product in place", dense_layer, IN_PLACE, "B overlaps C"},
    {"cublas: only TF32 rounds", only_tf32_rounds},
    {"cublas: 16-bit types", sixteen_bits},
    {"cublas: a P100", older_card, 56, .setting = "CUDASIM_ARCH=60"},
    {"cublas: a GTX 1060", older_card, 10, .setting = "CUDASIM_ARCH=61"},
    {"cublas: a V100", older_card, 80, .setting = "CUDASIM_ARCH=70"},
    {"cublas: an unknown card", older_card, 0, "CUDASIM_ARCH must be", "CUDASIM_ARCH=52"},
    {"cublas: capture with a workspace", captures_product, false},
    {"cublas: capture after losing the workspace", captures_product, true, "without a workspace"},
    {0},
};
