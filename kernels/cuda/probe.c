// What tuning needs of a GPU: noise, comparisons and timings.
#include "core/base/clock.h"
#include "kernels/cuda/device.h"

static bool fill(Backend *backend, void *values, const Tensor *tensor, Interval domain, int64_t first) {
    const CudaCall call = main_call((Device *)backend);
    return cuda_fill(&call, values, tensor, domain, first);
}

static bool poison(Backend *backend, void *memory, int64_t bytes) {
    return !bytes ||
           cuda_check(cudaMemsetAsync(memory, 0xff, (size_t)bytes, ((Device *)backend)->main.stream),
                      "fill memory");
}

static bool copy(Backend *backend, void *to, const void *from, int64_t bytes) {
    return cuda_check(
        cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDeviceToDevice, ((Device *)backend)->main.stream),
        "copy");
}

static bool compare(Backend *backend, const void *values, const void *expected, const Tensor *tensor,
                    Comparison *result) {
    Device *device = (Device *)backend;
    const CudaCall call = main_call(device);
    return cuda_clear(&call, device->comparison, sizeof *result) &&
           cuda_compare(&call, values, expected, tensor, device->comparison) &&
           backend->read(backend, result, device->comparison, sizeof *result);
}

typedef struct {
    Device *device;
    const CallList *list;
    const Memory *memory;
    cudaEvent_t start, stop;
    double queueing; // the host's seconds for one run, once known
} Stopwatch;

// A kernel that only waits goes first, so that all runs are queued before the first begins. The host's cost
// of launching, which a recorded step does not have, then stays out of the time.
static bool time_runs(Stopwatch *watch, int runs, double *seconds) {
    const double margin = 2, longest_hold = 0.1;
    const char *action = "time a kernel";
    const CudaCall call = main_call(watch->device);
    bool ok = cuda_hold(&call, fmin(margin * runs * watch->queueing, longest_hold)) &&
              cuda_check(cudaEventRecord(watch->start, call.stream), action);
    const double start = clock_seconds();
    for (int run = 0; ok && run < runs; run++)
        ok = calls_queue(watch->device, watch->list, (Range){0, watch->list->count}, watch->memory);
    watch->queueing = (clock_seconds() - start) / runs;
    float milliseconds = 0;
    ok = ok && cuda_check(cudaEventRecord(watch->stop, call.stream), action) &&
         device_finish(watch->device, action) &&
         cuda_check(cudaEventElapsedTime(&milliseconds, watch->start, watch->stop), action);
    *seconds = 1e-3 * milliseconds / runs;
    return ok;
}

// The first run shows how long to hold the GPU, and is the answer only where the host cannot have slowed it.
// Short runs are repeated until the events' half microsecond is nothing, but never so often that the driver's
// queue of about a thousand launches fills.
static bool time_rounds(Stopwatch *watch, double *seconds) {
    enum { ROUNDS = 3, MOST_RUNS = 16 };
    const double long_seconds = 5e-3, round_seconds = 5e-4, start = clock_seconds();
    if (!time_runs(watch, 1, seconds))
        return false;
    const double took = clock_seconds() - start;
    const int runs = (int)fmin(MOST_RUNS, 1 + round_seconds / took);
    const int rounds = took < long_seconds ? ROUNDS : watch->queueing > took / 4;
    for (int round = 0; round < rounds; round++) {
        double again = 0;
        if (!time_runs(watch, runs, &again))
            return false;
        *seconds = fmin(*seconds, again);
    }
    return true;
}

// An idle GPU has low clocks, which would count against whatever is timed first.
static bool time_list(Backend *backend, const CallList *list, const Memory *memory, double *seconds) {
    const double warming_seconds = 0.2;
    Device *device = (Device *)backend;
    const CudaCall call = main_call(device);
    Stopwatch watch = {device, list, memory};
    bool ok = (device->is_warm || cuda_hold(&call, warming_seconds)) &&
              device_finish(device, "finish its work") && event_open(&watch.start, 0) &&
              event_open(&watch.stop, 0) && time_rounds(&watch, seconds);
    device->is_warm = true;
    if (watch.start)
        cudaEventDestroy(watch.start);
    if (watch.stop)
        cudaEventDestroy(watch.stop);
    return ok;
}

const Probe cuda_probe = {
    .candidates = calls_candidates,
    .fill = fill,
    .poison = poison,
    .copy = copy,
    .compare = compare,
    .time = time_list,
};
