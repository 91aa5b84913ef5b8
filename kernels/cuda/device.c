#include "kernels/cuda/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SPARE_BYTES = 256 << 20 }; // for kernels that load on first use, and for graphs

bool cuda_check(cudaError_t status, const char *action) {
    if (status == cudaSuccess)
        return true;
    cudaGetLastError(); // clears it, unless it is sticky
    return fail("CUDA could not %s: %s (%s)%s", action, cudaGetErrorString(status), cudaGetErrorName(status),
                status == cudaErrorNoKernelImageForDevice
                    ? "; build again with this GPU's compute capability in CUDA_ARCHS"
                    : "");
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

int cuda_processors(const Device *device) {
    return device->processors;
}

bool device_finish(Device *device, const char *action) {
    return replay_backlog(device) && peers_await(device, NULL) &&
           cuda_check(cudaStreamSynchronize(device->main.stream), action);
}

bool device_drain(Device *device) {
    Error earlier = *error_last();
    bool ok = device_finish(device, "finish its work");
    *error_last() = earlier;
    return ok;
}

bool device_measure_memory(Backend *backend) {
    size_t free_bytes = 0, total_bytes = 0;
    bool ok = cuda_check(cudaMemGetInfo(&free_bytes, &total_bytes), "measure its memory");
    ((Device *)backend)->total_bytes = (int64_t)total_bytes;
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
    if (cuda_check(cudaMemsetAsync(memory, 0, size, device->main.stream), "clear memory"))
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
    Device *device = (Device *)backend;
    return replay_backlog(device) && peers_await(device, NULL) &&
           cuda_check(cudaMemcpyAsync(to, from, (size_t)bytes, kind, device->main.stream), "copy") &&
           cuda_check(cudaStreamSynchronize(device->main.stream), "finish its work");
}

static bool write_device(Backend *backend, void *device, const void *host, int64_t bytes) {
    return copy(backend, device, host, bytes, cudaMemcpyHostToDevice);
}

static bool read_device(Backend *backend, void *host, const void *device, int64_t bytes) {
    return copy(backend, host, device, bytes, cudaMemcpyDeviceToHost);
}

static bool round_weights(Backend *backend, void *halves, const void *parameters, int64_t count) {
    enum { LONGEST = 1 << 30 };
    const CudaCall call = main_call((Device *)backend);
    bool ok = replay_backlog(call.device);
    for (int64_t done = 0; ok && done < count; done += LONGEST) {
        const Tensor whole = {DIMS((int)min64(count - done, LONGEST))},
                     half = {whole.shape, activation_dtype(backend)};
        ok = cuda_convert(&call, (const float *)parameters + done, &whole, (uint16_t *)halves + done, &half,
                          false);
    }
    return ok;
}

bool stream_open(cudaStream_t *stream, StreamPriority priority) {
    return cuda_check(cudaStreamCreateWithPriority(stream, cudaStreamNonBlocking, priority),
                      "create a stream");
}

bool event_open(cudaEvent_t *event, unsigned flags) {
    return cuda_check(cudaEventCreateWithFlags(event, flags), "create an event");
}

// Setting cuBLAS's stream discards its workspace, so that comes second. Without one of ours, a recorded
// product would allocate.
static bool open_branch(Branch *branch, StreamPriority priority) {
    const size_t ticket_bytes = MOST_TICKETS * sizeof *branch->tickets;
    return stream_open(&branch->stream, priority) && event_open(&branch->reached, cudaEventDisableTiming) &&
           cuda_check(cudaMalloc((void **)&branch->tickets, ticket_bytes), "allocate memory") &&
           cuda_check(cudaMemsetAsync(branch->tickets, 0, ticket_bytes, branch->stream), "clear memory") &&
           cuda_check(cudaStreamSynchronize(branch->stream), "clear memory") &&
           cuda_check(cudaMalloc(&branch->blas_workspace, BLAS_WORKSPACE_BYTES),
                      "allocate memory for cuBLAS") &&
           blas_check(cublasCreate(&branch->blas), "start") &&
           blas_check(cublasSetStream(branch->blas, branch->stream), "use our stream") &&
           blas_check(cublasSetWorkspace(branch->blas, branch->blas_workspace, BLAS_WORKSPACE_BYTES),
                      "use our workspace") &&
           blas_check(cublasSetMathMode(branch->blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                      "sum in fp32") &&
           dnn_check(cudnnCreate(&branch->dnn), "start") &&
           dnn_check(cudnnSetStream(branch->dnn, branch->stream), "use our stream");
}

static void close_branch(const Branch *branch) {
    if (!branch->stream)
        return;
    cudaStreamSynchronize(branch->stream);
    if (branch->dnn)
        cudnnDestroy(branch->dnn);
    if (branch->blas)
        cublasDestroy(branch->blas);
    cudaFree(branch->blas_workspace);
    cudaFree(branch->tickets);
    if (branch->reached)
        cudaEventDestroy(branch->reached);
    cudaStreamDestroy(branch->stream);
}

// After a sticky error every one of these calls fails, and there is nothing more to be done about it.
static void close_device(Backend *backend) {
    Device *device = (Device *)backend;
    peers_close(device);
    monitor_close(device->monitor);
    close_branch(&device->main);
    close_branch(&device->side);
    if (device->blas_lt)
        cublasLtDestroy(device->blas_lt);
    if (device->comparison)
        cudaFree(device->comparison);
    if (device->copy)
        cudaStreamDestroy(device->copy);
    free(device);
}

static bool open_libraries(Device *device) {
    return cuda_check(cudaSetDevice(device->backend.gpu), "open the GPU") &&
           open_branch(&device->main, STREAM_URGENT) && open_branch(&device->side, STREAM_YIELDING) &&
           stream_open(&device->copy, STREAM_URGENT) &&
           cuda_check(cudaMalloc((void **)&device->comparison, sizeof *device->comparison),
                      "allocate memory") &&
           blas_check(cublasLtCreate(&device->blas_lt), "start");
}

Backend *device_open(int gpu) {
    Device *device = malloc(sizeof *device);
    if (!device) {
        fail("out of memory");
        return NULL;
    }
    const char *debugging = getenv("TRAINER_CUDA_DEBUG");
    *device = (Device){{.threads = 1,
                        .gpu = gpu,
                        .probe = &cuda_probe,
                        .close = close_device,
                        .join = peers_join,
                        .allocate = allocate,
                        .release = release,
                        .write = write_device,
                        .read = read_device,
                        .round_weights = round_weights,
                        .prepare = calls_prepare,
                        .discard = calls_discard,
                        .run = replay_run,
                        .forget = replay_forget,
                        .feed_open = feed_open,
                        .feed_close = feed_close,
                        .feed_upload = feed_upload,
                        .feed_select = feed_select,
                        .feed_recycle = feed_recycle},
                       .debugging = debugging && *debugging && strcmp(debugging, "0") != 0};
    Backend *backend = &device->backend;
    snprintf(backend->name, sizeof backend->name, "cuda:%d", gpu);
    if (!device_identify(device) || !open_libraries(device) || !device_measure_memory(backend)) {
        close_device(backend);
        return NULL;
    }
    device->monitor = monitor_open(backend->identity);
    backend->utilization = device->monitor ? monitor_utilization : NULL;
    return backend;
}
