// The part of NVML that is simulated. Not every toolkit ships its header.
#pragma once

typedef enum { NVML_SUCCESS, NVML_UNINITIALIZED, NVML_INVALID_ARGUMENT, NVML_NOT_FOUND = 6 } NvmlStatus;

typedef struct {
    unsigned gpu, memory; // percent
} NvmlUtilization;

NvmlStatus nvmlInit_v2(void);
NvmlStatus nvmlShutdown(void);
NvmlStatus nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, void **device);
NvmlStatus nvmlDeviceGetUtilizationRates(void *device, NvmlUtilization *utilization);
