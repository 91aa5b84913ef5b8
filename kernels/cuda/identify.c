// Whether this GPU will work with the libraries that were found, and what it is good at.
#include <stdio.h>

#include "generated/cuda_sources.h"
#include "kernels/cuda/device.h"

enum {
    OLDEST_ARCHITECTURE = 60,
    FIRST_WITH_TENSOR_CORES = 70,
    OLDEST_FOR_NEW_LIBRARIES = 75, // which are CUDA 13, and cuDNN from 9.11 on
    FIRST_WITH_BF16 = 80,          // and with TF32
    FIRST_NEW_CUDA = 13000,
    FIRST_NEW_CUDNN = 91100,
};

static bool check_libraries(int driver) {
    const cudaError_t status = cudaGetDeviceCount(&(int){0});
    if (status == cudaErrorInsufficientDriver)
        return refuse(
            "the NVIDIA driver supports CUDA %d.%d, but the plug-in was built for CUDA %d; update the "
            "driver, or build with an older toolkit",
            driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    if (!cuda_check(status, "start with this driver"))
        return false;
    // Both builds of cuDNN have one file name, and the wrong one ends the process at its first product.
    return cudnnGetCudartVersion() / 1000 == CUDART_VERSION / 1000 ||
           refuse(
               "the cuDNN that was found is for CUDA %d, but the plug-in is for CUDA %d; put the folder of a "
               "matching libcudnn.so.9 in LD_LIBRARY_PATH",
               (int)(cudnnGetCudartVersion() / 1000), CUDART_VERSION / 1000);
}

static bool check_age(const Device *device, const char *model, int runtime) {
    const int architecture = device->architecture, dnn = (int)cudnnGetVersion();
    char gpu[200];
    snprintf(gpu, sizeof gpu, "%s (%.100s) has compute capability %d.%d", device->backend.name, model,
             architecture / 10, architecture % 10);
    if (architecture < OLDEST_ARCHITECTURE)
        return refuse("%s, and 6.0 or later is needed", gpu);
    if (architecture >= OLDEST_FOR_NEW_LIBRARIES)
        return true;
    if (runtime >= FIRST_NEW_CUDA)
        return refuse(
            "%s, which CUDA %d does not support. Install a CUDA 12 toolkit and cuDNN 9.10 or earlier, and "
            "build again with make NVCC=PATH CUDNN_HOME=FOLDER",
            gpu, runtime / 1000);
    return dnn < FIRST_NEW_CUDNN ||
           refuse("%s, which cuDNN %d.%d does not support. Install 9.10 (pip install "
                  "'nvidia-cudnn-cu12<9.11'), and put its lib folder in LD_LIBRARY_PATH",
                  gpu, dnn / 10000, dnn % 10000 / 100);
}

// The GTX 16 series has the capability of its time, but no tensor cores.
static void list_precisions(Device *device, const char *model) {
    Backend *backend = &device->backend;
    const bool is_recent = device->architecture >= FIRST_WITH_BF16;
    backend->offers[PRECISION_FP32] = backend->offers[PRECISION_FP16] = true;
    backend->offers[PRECISION_TF32] = backend->accelerates[PRECISION_TF32] = is_recent;
    backend->offers[PRECISION_BF16] = backend->accelerates[PRECISION_BF16] = is_recent;
    backend->accelerates[PRECISION_FP16] =
        device->architecture >= FIRST_WITH_TENSOR_CORES && !strstr(model, "GTX");
}

static void describe(Device *device, const char *model, int driver, int runtime) {
    Backend *backend = &device->backend;
    const int dnn = (int)cudnnGetVersion();
    int blas[3] = {0};
    cublasGetProperty(MAJOR_VERSION, &blas[0]);
    cublasGetProperty(MINOR_VERSION, &blas[1]);
    cublasGetProperty(PATCH_LEVEL, &blas[2]);
    snprintf(backend->description, sizeof backend->description,
             "%.60s, sm_%d, driver for CUDA %d.%d, runtime %d.%d, cuBLAS %d.%d, cuDNN %d.%d", model,
             device->architecture, driver / 1000, driver % 1000 / 10, runtime / 1000, runtime % 1000 / 10,
             blas[0], blas[1], dnn / 10000, dnn % 10000 / 100);
    snprintf(backend->platform, sizeof backend->platform,
             "%s; %d multiprocessors, patches %d and %d, kernels %s", backend->description,
             device->processors, blas[2], dnn % 100, CUDA_SOURCES_CHECKSUM);
}

bool device_identify(Device *device) {
    Backend *backend = &device->backend;
    int driver = 0, runtime = 0;
    struct cudaDeviceProp properties;
    cudaDriverGetVersion(&driver);
    if (!check_libraries(driver) || !cuda_check(cudaRuntimeGetVersion(&runtime), "start") ||
        !cuda_check(cudaGetDeviceProperties(&properties, backend->gpu), "describe the GPU"))
        return false;
    device->architecture = 10 * properties.major + properties.minor;
    device->processors = properties.multiProcessorCount;
    list_precisions(device, properties.name);
    describe(device, properties.name, driver, runtime);
    return check_age(device, properties.name, runtime) &&
           cuda_check(cudaDeviceGetPCIBusId(backend->identity, sizeof backend->identity, backend->gpu),
                      "locate the GPU");
}
