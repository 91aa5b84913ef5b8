// libnvidia-ml.so.1, reporting a constant load.
#include "tests/cudasim/fakes/nvml.h"

#include "tests/cudasim/base.h"
#include "tests/cudasim/fakes/identity.h"

#include <stdio.h>
#include <strings.h>

static int users;
static char handles[MAX_DEVICES];

NvmlStatus nvmlInit_v2(void) {
    users++;
    return NVML_SUCCESS;
}

NvmlStatus nvmlShutdown(void) {
    if (!users)
        return NVML_UNINITIALIZED;
    users--;
    return NVML_SUCCESS;
}

NvmlStatus nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, void **device) {
    if (!users)
        return NVML_UNINITIALIZED;
    if (!bus_id || !device)
        return NVML_INVALID_ARGUMENT;
    for (int i = 0; i < settings()->devices; i++) {
        char known[32];
        snprintf(known, sizeof known, PCI_BUS_FORMAT, FIRST_PCI_BUS + i);
        if (strcasecmp(bus_id, known) == 0) {
            *device = &handles[i];
            return NVML_SUCCESS;
        }
    }
    return NVML_NOT_FOUND;
}

NvmlStatus nvmlDeviceGetUtilizationRates(void *device, NvmlUtilization *utilization) {
    if (!users)
        return NVML_UNINITIALIZED;
    if (!utilization || (uintptr_t)device - (uintptr_t)handles >= (uintptr_t)settings()->devices)
        return NVML_INVALID_ARGUMENT;
    *utilization = (NvmlUtilization){.gpu = 87, .memory = 42};
    return NVML_SUCCESS;
}
