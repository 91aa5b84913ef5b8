// GPU utilisation from NVML. It comes with the driver rather than the toolkit, so it is looked up at run
// time, and whatever goes wrong with it only leaves the figure out.
#include <dlfcn.h>
#include <stdlib.h>

#include "kernels/cuda/device.h"

typedef struct {
    unsigned gpu, memory; // percent of the last 1/6 to 1 second
} Rates;

struct Monitor {
    void *library, *gpu;
    int (*rates)(void *gpu, Rates *rates);
    int (*shutdown)(void);
};

void monitor_close(struct Monitor *monitor) {
    if (monitor && monitor->shutdown)
        monitor->shutdown();
    if (monitor && monitor->library)
        dlclose(monitor->library);
    free(monitor);
}

// NVML numbers GPUs differently from CUDA, so the bus address identifies ours.
static bool connect_to(struct Monitor *monitor, const char *bus_address) {
    int (*initialise)(void) = (int (*)(void))dlsym(monitor->library, "nvmlInit_v2");
    int (*find)(const char *, void **) =
        (int (*)(const char *, void **))dlsym(monitor->library, "nvmlDeviceGetHandleByPciBusId_v2");
    monitor->rates = (int (*)(void *, Rates *))dlsym(monitor->library, "nvmlDeviceGetUtilizationRates");
    if (!initialise || !find || !monitor->rates || initialise() != 0)
        return false;
    monitor->shutdown = (int (*)(void))dlsym(monitor->library, "nvmlShutdown");
    return find(bus_address, &monitor->gpu) == 0 &&
           monitor->rates(monitor->gpu, &(Rates){0}) == 0; // a MIG slice has none
}

struct Monitor *monitor_open(const char *bus_address) {
    struct Monitor *monitor = calloc(1, sizeof *monitor);
    if (monitor)
        monitor->library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (monitor && monitor->library && connect_to(monitor, bus_address))
        return monitor;
    monitor_close(monitor);
    return NULL;
}

double monitor_utilization(Backend *backend) {
    const struct Monitor *monitor = ((Device *)backend)->monitor;
    Rates rates;
    return monitor->rates(monitor->gpu, &rates) == 0 ? rates.gpu / 100.0 : NAN;
}
