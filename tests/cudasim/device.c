#include "tests/cudasim/device.h"

#include "tests/cudasim/fakes/identity.h"

#include <stdio.h>

typedef struct {
    int arch;
    const char *name;
    int processors, threads_per_processor, blocks_per_processor;
    int shared_optin, shared_reserved, l2_bytes, clock_khz, memory_clock_khz, bus_bits;
} Model;

static const Model models[] = {
    {60, "Simulated P100", 56, 2048, 32, 49152, 0, 4 << 20, 1480000, 715000, 4096},
    {61, "Simulated GTX 1060", 10, 2048, 32, 49152, 0, 1536 << 10, 1708000, 4004000, 192},
    {70, "Simulated V100", 80, 2048, 32, 98304, 0, 6 << 20, 1530000, 877000, 4096},
    {75, "Simulated T4", 40, 1024, 16, 65536, 0, 4 << 20, 1590000, 5001000, 256},
    {80, "Simulated A100", 108, 2048, 32, 166912, 1024, 40 << 20, 1410000, 1593000, 5120},
    {90, "Simulated H100", 132, 2048, 32, 232448, 1024, 50 << 20, 1980000, 2619000, 5120},
};

static _Thread_local int current;
static _Thread_local cudaError_t last_error;
static cudaError_t sticky_error;

static const Model *model(void) {
    const Model *found = models;
    while (found->arch != settings()->arch)
        found++;
    return found;
}

cudaError_t device_status(void) {
    return settings()->devices ? sticky_error : cudaErrorNoDevice;
}

void device_raise_sticky(cudaError_t error) {
    sticky_error = error;
}

int device_current(void) {
    return current;
}

cudaError_t remember(cudaError_t error) {
    if (error != cudaSuccess)
        last_error = error;
    return error;
}

// Registers are not simulated, and two blocks is what a kernel that uses many can count on.
uint64_t device_resident_blocks(unsigned block_threads) {
    return (uint64_t)(model()->processors * min64(2, model()->threads_per_processor / block_threads));
}

void device_describe(char *json, size_t capacity) {
    const Model *m = model();
    snprintf(json, capacity,
             "{\"deviceVer\":%d,\"multiProcessorCount\":%d,\"warpSize\":32,"
             "\"maxSharedMemoryPerBlock\":49152,\"maxSharedMemoryPerBlockOptin\":%d,"
             "\"reservedSharedMemoryPerBlock\":%d,\"maxRegistersPerSM\":65536,\"maxCtasPerSM\":%d,"
             "\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":%d,\"regsPerBlock\":65536,"
             "\"totalGlobalMem\":%zu,\"smClockRateKHz\":%d,\"l2CacheSize\":%d,"
             "\"maxBlockSize\":[1024,1024,64],\"memClockRateKHz\":%d,"
             "\"maxGridSize\":[2147483647,65535,65535],\"supportCoopLaunch\":1,\"pciDeviceId\":0,"
             "\"isTccDriver\":0,\"cudaDeviceId\":0,\"driverVer\":%d,\"deviceName\":\"%s\","
             "\"oversizedSharedMemoryPerBlock\":0,\"smCountOrigin\":0,\"memoryBusWidth\":%d}",
             m->arch * 10, m->processors, m->shared_optin, m->shared_reserved, m->blocks_per_processor,
             m->threads_per_processor, settings()->memory, m->clock_khz, m->l2_bytes, m->memory_clock_khz,
             DRIVER_VERSION, m->name, m->bus_bits);
}

// Questions about a device need no context, so a sticky error does not stop them.
static cudaError_t check_ordinal(int device) {
    if (!settings()->devices)
        return cudaErrorNoDevice;
    return device >= 0 && device < settings()->devices ? cudaSuccess : cudaErrorInvalidDevice;
}

static struct cudaDeviceProp properties_of(int device) {
    const Model *m = model();
    struct cudaDeviceProp properties = {
        .totalGlobalMem = settings()->memory,
        .sharedMemPerBlock = 49152,
        .sharedMemPerBlockOptin = (size_t)m->shared_optin,
        .sharedMemPerMultiprocessor = (size_t)m->shared_optin + (size_t)m->shared_reserved,
        .reservedSharedMemPerBlock = (size_t)m->shared_reserved,
        .regsPerBlock = 65536,
        .regsPerMultiprocessor = 65536,
        .warpSize = 32,
        .maxThreadsPerBlock = 1024,
        .maxThreadsDim = {1024, 1024, 64},
        .maxGridSize = {INT32_MAX, 65535, 65535},
        .totalConstMem = 65536,
        .major = m->arch / 10,
        .minor = m->arch % 10,
        .multiProcessorCount = m->processors,
        .maxThreadsPerMultiProcessor = m->threads_per_processor,
        .maxBlocksPerMultiProcessor = m->blocks_per_processor,
        .l2CacheSize = m->l2_bytes,
        .memoryBusWidth = m->bus_bits,
        .concurrentKernels = 1,
        .cooperativeLaunch = 1,
        .asyncEngineCount = 2,
        .unifiedAddressing = 1,
        .pciBusID = FIRST_PCI_BUS + device,
    };
    snprintf(properties.name, sizeof properties.name, "%s", m->name);
    return properties;
}

cudaError_t cudaGetDeviceCount(int *count) {
    TRACE();
    REQUIRE(count, cudaErrorInvalidValue);
    TRY(check_ordinal(0)); // a failure may leave the count unwritten
    *count = settings()->devices;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    TRACE_WITH("device=%d", device);
    TRY(check_ordinal(device));
    current = device;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    TRACE();
    REQUIRE(device, cudaErrorInvalidValue);
    TRY(check_ordinal(current));
    *device = current;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
    TRACE();
    REQUIRE(prop, cudaErrorInvalidValue);
    TRY(check_ordinal(device));
    *prop = properties_of(device);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device) {
    TRACE();
    REQUIRE(value, cudaErrorInvalidValue);
    TRY(check_ordinal(device));
    struct cudaDeviceProp p = properties_of(device);
    const struct {
        enum cudaDeviceAttr attribute;
        int value;
    } known[] = {
        {cudaDevAttrComputeCapabilityMajor, p.major},
        {cudaDevAttrComputeCapabilityMinor, p.minor},
        {cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
        {cudaDevAttrWarpSize, p.warpSize},
        {cudaDevAttrMaxThreadsPerBlock, p.maxThreadsPerBlock},
        {cudaDevAttrMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor},
        {cudaDevAttrMaxBlocksPerMultiprocessor, p.maxBlocksPerMultiProcessor},
        {cudaDevAttrMaxBlockDimX, p.maxThreadsDim[0]},
        {cudaDevAttrMaxBlockDimY, p.maxThreadsDim[1]},
        {cudaDevAttrMaxBlockDimZ, p.maxThreadsDim[2]},
        {cudaDevAttrMaxGridDimX, p.maxGridSize[0]},
        {cudaDevAttrMaxGridDimY, p.maxGridSize[1]},
        {cudaDevAttrMaxGridDimZ, p.maxGridSize[2]},
        {cudaDevAttrMaxSharedMemoryPerBlock, (int)p.sharedMemPerBlock},
        {cudaDevAttrMaxSharedMemoryPerBlockOptin, (int)p.sharedMemPerBlockOptin},
        {cudaDevAttrMaxRegistersPerBlock, p.regsPerBlock},
        {cudaDevAttrL2CacheSize, p.l2CacheSize},
        {cudaDevAttrClockRate, model()->clock_khz},
        {cudaDevAttrMemoryClockRate, model()->memory_clock_khz},
        {cudaDevAttrGlobalMemoryBusWidth, p.memoryBusWidth},
        {cudaDevAttrAsyncEngineCount, p.asyncEngineCount},
        {cudaDevAttrConcurrentKernels, p.concurrentKernels},
        {cudaDevAttrCooperativeLaunch, p.cooperativeLaunch},
        {cudaDevAttrUnifiedAddressing, p.unifiedAddressing},
        {cudaDevAttrIntegrated, p.integrated},
        {cudaDevAttrComputeMode, cudaComputeModeDefault},
        {cudaDevAttrPciDomainId, p.pciDomainID},
        {cudaDevAttrPciBusId, p.pciBusID},
        {cudaDevAttrPciDeviceId, p.pciDeviceID},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].attribute == attr) {
            *value = known[i].value;
            return cudaSuccess;
        }
    violation("device attribute %d is not simulated", (int)attr);
}

cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device) {
    TRACE();
    REQUIRE(pciBusId && len > 0, cudaErrorInvalidValue);
    TRY(check_ordinal(device));
    REQUIRE(snprintf(pciBusId, (size_t)len, PCI_BUS_FORMAT, FIRST_PCI_BUS + device) < len,
            cudaErrorInvalidValue);
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    TRACE();
    REQUIRE(driverVersion, cudaErrorInvalidValue);
    *driverVersion = DRIVER_VERSION;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion) {
    TRACE();
    REQUIRE(runtimeVersion, cudaErrorInvalidValue);
    *runtimeVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetLastError(void) {
    TRACE();
    cudaError_t error = sticky_error ? sticky_error : last_error;
    last_error = cudaSuccess;
    return error;
}

typedef struct {
    cudaError_t code;
    const char *name, *text;
} ErrorWords;

static ErrorWords words_for(cudaError_t error) {
#define WORDS(code, text) ((ErrorWords){code, #code, text})
    const ErrorWords known[] = {
        WORDS(cudaSuccess, "no error"),
        WORDS(cudaErrorInvalidValue, "invalid argument"),
        WORDS(cudaErrorMemoryAllocation, "out of memory"),
        WORDS(cudaErrorInvalidConfiguration, "invalid configuration argument"),
        WORDS(cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"),
        WORDS(cudaErrorInsufficientDriver, "CUDA driver version is insufficient for CUDA runtime version"),
        WORDS(cudaErrorNoDevice, "no CUDA-capable device is detected"),
        WORDS(cudaErrorInvalidDevice, "invalid device ordinal"),
        WORDS(cudaErrorInvalidResourceHandle, "invalid resource handle"),
        WORDS(cudaErrorIllegalState, "the operation cannot be performed in the present state"),
        WORDS(cudaErrorNotReady, "device not ready"),
        WORDS(cudaErrorIllegalAddress, "an illegal memory access was encountered"),
        WORDS(cudaErrorCooperativeLaunchTooLarge, "too many blocks in cooperative launch"),
        WORDS(cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"),
        WORDS(cudaErrorStreamCaptureInvalidated, "operation failed due to a previous error during capture"),
        WORDS(cudaErrorStreamCaptureUnmatched, "capture was not ended in the same stream as it began"),
        WORDS(cudaErrorStreamCaptureUnjoined, "capturing stream has unjoined work"),
        WORDS(cudaErrorStreamCaptureIsolation, "dependency created on uncaptured work in another stream"),
        WORDS(cudaErrorCapturedEvent,
              "operation not permitted on an event last recorded in a capturing stream"),
    };
#undef WORDS
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].code == error)
            return known[i];
    return (ErrorWords){error, "unrecognized error code", "unrecognized error code"};
}

const char *cudaGetErrorName(cudaError_t error) {
    TRACE();
    return words_for(error).name;
}

const char *cudaGetErrorString(cudaError_t error) {
    TRACE();
    return words_for(error).text;
}
