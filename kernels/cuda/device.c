#include "kernels/cuda/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    OLDEST_ARCHITECTURE = 75,
    FIRST_WITH_BF16 = 80,    // and with TF32
    SPARE_BYTES = 256 << 20, // for kernels that load on first use, and for graphs
};

bool cuda_check(cudaError_t status, const char *action) {
    if (status == cudaSuccess)
        return true;
    cudaGetLastError(); // clears it, unless it is sticky
    return fail("CUDA could not %s: %s (%s)", action, cudaGetErrorString(status), cudaGetErrorName(status));
}

bool blas_check(cublasStatus_t status, const char *action) {
    return status == CUBLAS_STATUS_SUCCESS ||
           fail("cuBLAS could not %s: %s", action, cublasGetStatusString(status));
}

bool dnn_check(cudnnStatus_t status, const char *action) {
    char detail[512] = "";
    if (status == CUDNN_STATUS_SUCCESS)
        return true;
    cudnnGetLastErrorString(detail, sizeof detail);
    return fail("cuDNN could not %s: %s%s%s", action, cudnnGetErrorString(status), *detail ? "; " : "",
                detail);
}

bool device_finish(const Device *device, const char *action) {
    return peers_await(device, NULL) && cuda_check(cudaStreamSynchronize(device->compute), action);
}

bool device_drain(const Device *device) {
    Error earlier = *error_last();
    bool ok = device_finish(device, "finish its work");
    *error_last() = earlier;
    return ok;
}

bool device_measure_memory(Backend *backend) {
    size_t free_bytes = 0, total_bytes = 0;
    bool ok = cuda_check(cudaMemGetInfo(&free_bytes, &total_bytes), "measure its memory");
    backend->memory_bytes = max64((int64_t)free_bytes - SPARE_BYTES, 0);
    return ok;
}

static void *allocate(Backend *backend, int64_t bytes) {
    Device *device = (Device *)backend;
    void *memory = NULL;
    size_t size = (size_t)max64(bytes, 1), free_bytes = 0, total_bytes = 0;
    cudaError_t status = cudaMalloc(&memory, size);
    if (!cuda_check(status, "allocate memory")) {
        if (status == cudaErrorMemoryAllocation && cudaMemGetInfo(&free_bytes, &total_bytes) == cudaSuccess)
            fail("out of memory: %s has %zu bytes free, and %zu more are needed in one piece; is another "
                 "program using it?",
                 backend->name, free_bytes, size);
        return NULL;
    }
    if (cuda_check(cudaMemsetAsync(memory, 0, size, device->compute), "clear memory"))
        return memory;
    cudaFree(memory);
    return NULL;
}

static void release(Backend *backend, void *memory, int64_t bytes) {
    (void)bytes;
    device_drain((Device *)backend);
    cudaFree(memory);
}

// The wait is also where an earlier kernel's fault comes to light, so nothing read after one is trusted.
// A copy with pageable memory may itself wait for the stream.
static bool copy(Backend *backend, void *to, const void *from, int64_t bytes, enum cudaMemcpyKind kind) {
    const Device *device = (Device *)backend;
    return peers_await(device, NULL) &&
           cuda_check(cudaMemcpyAsync(to, from, (size_t)bytes, kind, device->compute), "copy") &&
           cuda_check(cudaStreamSynchronize(device->compute), "finish its work");
}

static bool write_device(Backend *backend, void *device, const void *host, int64_t bytes) {
    return copy(backend, device, host, bytes, cudaMemcpyHostToDevice);
}

static bool read_device(Backend *backend, void *host, const void *device, int64_t bytes) {
    return copy(backend, host, device, bytes, cudaMemcpyDeviceToHost);
}

// After a sticky error every one of these calls fails, and there is nothing more to be done about it.
static void close_device(Backend *backend) {
    Device *device = (Device *)backend;
    peers_close(device);
    if (device->compute)
        cudaStreamSynchronize(device->compute);
    monitor_close(device->monitor);
    if (device->dnn)
        cudnnDestroy(device->dnn);
    if (device->blas)
        cublasDestroy(device->blas);
    if (device->blas_workspace)
        cudaFree(device->blas_workspace);
    if (device->copy)
        cudaStreamDestroy(device->copy);
    if (device->compute)
        cudaStreamDestroy(device->compute);
    free(device);
}

static bool select_gpu(Backend *backend, Precision precision) {
    int count = 0, driver = 0, runtime = 0, blas_major = 0, blas_minor = 0;
    struct cudaDeviceProp properties;
    cudaDriverGetVersion(&driver);
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver)
        return refuse("the NVIDIA driver supports CUDA %d.%d, but the plug-in was built for CUDA %d; update "
                      "the driver, "
                      "or build with an older toolkit",
                      driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    if (!cuda_check(status, "start with this driver") ||
        !cuda_check(cudaRuntimeGetVersion(&runtime), "start") ||
        !cuda_check(cudaGetDeviceProperties(&properties, backend->gpu), "describe the GPU"))
        return false;
    // Both builds of cuDNN have one file name, and the wrong one ends the process at its first product.
    if (cudnnGetCudartVersion() / 1000 != CUDART_VERSION / 1000)
        return refuse("the cuDNN that was found is for CUDA %d, but the plug-in is for CUDA %d; put the "
                      "folder of a matching "
                      "libcudnn.so.9 in LD_LIBRARY_PATH",
                      (int)(cudnnGetCudartVersion() / 1000), CUDART_VERSION / 1000);
    int architecture = 10 * properties.major + properties.minor;
    if (architecture < OLDEST_ARCHITECTURE)
        return refuse("%s (%.100s) has compute capability %d.%d, and 7.5 or later is needed", backend->name,
                      properties.name, properties.major, properties.minor);
    backend->precision =
        architecture >= FIRST_WITH_BF16 || precision == PRECISION_FP16 ? precision : PRECISION_FP32;
    cublasGetProperty(MAJOR_VERSION, &blas_major);
    cublasGetProperty(MINOR_VERSION, &blas_minor);
    snprintf(backend->description, sizeof backend->description,
             "%.60s, sm_%d, driver for CUDA %d.%d, runtime %d.%d, cuBLAS %d.%d, cuDNN %d.%d", properties.name,
             architecture, driver / 1000, driver % 1000 / 10, runtime / 1000, runtime % 1000 / 10, blas_major,
             blas_minor, (int)(cudnnGetVersion() / 10000), (int)(cudnnGetVersion() % 10000 / 100));
    return cuda_check(cudaDeviceGetPCIBusId(backend->identity, sizeof backend->identity, backend->gpu),
                      "locate the GPU") &&
           cuda_check(cudaSetDevice(backend->gpu), "open the GPU");
}

// Setting cuBLAS's stream discards its workspace, so that comes second. Without one of ours, a recorded
// product would allocate.
static bool open_libraries(Device *device) {
    return cuda_check(cudaStreamCreateWithFlags(&device->compute, cudaStreamNonBlocking),
                      "create a stream") &&
           cuda_check(cudaStreamCreateWithFlags(&device->copy, cudaStreamNonBlocking), "create a stream") &&
           cuda_check(cudaMalloc(&device->blas_workspace, BLAS_WORKSPACE_BYTES),
                      "allocate memory for cuBLAS") &&
           blas_check(cublasCreate(&device->blas), "start") &&
           blas_check(cublasSetStream(device->blas, device->compute), "use our stream") &&
           blas_check(cublasSetWorkspace(device->blas, device->blas_workspace, BLAS_WORKSPACE_BYTES),
                      "use our workspace") &&
           blas_check(cublasSetMathMode(device->blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                      "sum in fp32") &&
           dnn_check(cudnnCreate(&device->dnn), "start") &&
           dnn_check(cudnnSetStream(device->dnn, device->compute), "use our stream");
}

Backend *device_open(int gpu, Precision precision) {
    Device *device = malloc(sizeof *device);
    if (!device) {
        fail("out of memory");
        return NULL;
    }
    const char *debugging = getenv("TRAINER_CUDA_DEBUG");
    *device = (Device){{.threads = 1,
                        .gpu = gpu,
                        .close = close_device,
                        .join = peers_join,
                        .allocate = allocate,
                        .release = release,
                        .write = write_device,
                        .read = read_device,
                        .prepare = calls_prepare,
                        .discard = calls_discard,
                        .run = calls_run,
                        .forget = calls_forget,
                        .feed_open = feed_open,
                        .feed_close = feed_close,
                        .feed_upload = feed_upload,
                        .feed_select = feed_select,
                        .feed_recycle = feed_recycle},
                       .debugging = debugging && *debugging && strcmp(debugging, "0") != 0};
    Backend *backend = &device->backend;
    snprintf(backend->name, sizeof backend->name, "cuda:%d", gpu);
    if (!select_gpu(backend, precision) || !open_libraries(device) || !device_measure_memory(backend)) {
        close_device(backend);
        return NULL;
    }
    device->monitor = monitor_open(backend->identity);
    backend->utilization = device->monitor ? monitor_utilization : NULL;
    return backend;
}
