#include "tests/cudasim/fakes/nvml.h"
#include "tests/cudasim/self-test/cases.h"

#include <cuda.h>
#include <math.h>
#include <string.h>

static void counts_devices(int wanted) {
    int count = -1, driver_count = -1;
    EXPECT(cudaGetDeviceCount(&count) == (wanted ? cudaSuccess : cudaErrorNoDevice));
    EXPECT(cuInit(0) == (wanted ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE));
    cuDeviceGetCount(&driver_count);
    EXPECT(count == (wanted ? wanted : -1) && driver_count == count);
    EXPECT(cudaSetDevice(wanted) != cudaSuccess);
}

static void devices_are_separate(int variant) {
    (void)variant;
    OK(cudaSetDevice(1));
    float *far = device_floats(1);
    EXPECT(launch_fill(stream, far, 1, 0) == cudaErrorInvalidResourceHandle);
    OK(cudaSetDevice(0));
    OK(launch_fill(stream, far, 1, 0));
}

static void monitors(int variant) {
    (void)variant;
    char bus[16];
    void *device = NULL;
    NvmlUtilization utilization;
    OK(cudaDeviceGetPCIBusId(bus, sizeof bus, 0));
    EXPECT(nvmlDeviceGetHandleByPciBusId_v2(bus, &device) == NVML_UNINITIALIZED);
    OK(nvmlInit_v2());
    OK(nvmlDeviceGetHandleByPciBusId_v2(bus, &device));
    OK(nvmlDeviceGetUtilizationRates(device, &utilization));
    EXPECT(utilization.gpu == 87);
    OK(nvmlShutdown());
}

static void second_kernel_fails(int variant) {
    (void)variant;
    float *value = device_floats(1);
    OK(launch_fill(stream, value, 1, 1));
    EXPECT(first_value(value) == 1);
    OK(launch_fill(stream, value, 1, 2));
    EXPECT(cudaStreamSynchronize(stream) == cudaErrorIllegalAddress);
    for (int i = 0; i < 2; i++)
        EXPECT(cudaGetLastError() == cudaErrorIllegalAddress);
    EXPECT(cudaFree(value) == cudaErrorIllegalAddress);
    EXPECT(strcmp(cudaGetErrorName(cudaErrorIllegalAddress), "cudaErrorIllegalAddress") == 0);
}

static void only_copies_run(int variant) {
    (void)variant;
    float *values = device_floats(2);
    upload(values, &(float){5}, sizeof(float));
    OK(launch_fill(stream, values, 2, 1));
    EXPECT(first_value(values) == 5 && isnan(first_value(values + 1)));
}

static void downloads_and_dies(int variant) {
    (void)variant;
    EXPECT(first_value(device_floats(1)) == 0);
}

const Case environment_cases[] = {
    {"environment: one device", counts_devices, 1},
    {"environment: no device", counts_devices, 0, .setting = "CUDASIM_DEVICES=0"},
    {"environment: two devices", devices_are_separate, 0, "of another device", "CUDASIM_DEVICES=2"},
    {"environment: a bad setting", counts_devices, 1, "not a whole number", "CUDASIM_MEMORY=8GB"},
    {"environment: utilisation", monitors},
    {"environment: a sticky error", second_kernel_fails, .setting = "CUDASIM_FAULT_AT=2"},
    {"environment: skipped work", only_copies_run, .setting = "CUDASIM_SKIP_WORK=1"},
    {"environment: the trace", downloads_and_dies, 0,
     "cudaMalloc bytes=4\ncudaMemcpyAsync kind=DeviceToHost bytes=4 pageable\ncudaStreamSynchronize\n",
     "CUDASIM_TRACE=/dev/stderr"},
    {0},
};
