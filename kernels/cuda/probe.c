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
    return cuda_check(cudaMemsetAsync(device->comparison, 0, sizeof *result, call.stream), "clear memory") &&
           cuda_compare(&call, values, expected, tensor, device->comparison) &&
           backend->read(backend, result, device->comparison, sizeof *result);
}

typedef struct {
    Device *device;
    const CallList *list;
    const Memory *memory;
    cudaEvent_t start, stop;
} Stopwatch;

// A kernel that only waits goes first, so that the host has finished launching when the time begins.
// `*host_seconds` is what the launch cost the host besides.
static bool time_launch(const Stopwatch *watch, cudaGraphExec_t graph, double *seconds,
                        double *host_seconds) {
    const double hold_seconds = 3e-4, start = clock_seconds();
    const char *action = "time a kernel";
    const CudaCall call = main_call(watch->device);
    float milliseconds = 0;
    bool ok = cuda_hold(&call, hold_seconds) &&
              cuda_check(cudaEventRecord(watch->start, call.stream), action) &&
              cuda_check(cudaGraphLaunch(graph, call.stream), action) &&
              cuda_check(cudaEventRecord(watch->stop, call.stream), action) &&
              device_finish(watch->device, action) &&
              cuda_check(cudaEventElapsedTime(&milliseconds, watch->start, watch->stop), action);
    *seconds = 1e-3 * milliseconds;
    *host_seconds = fmax(clock_seconds() - start - hold_seconds, *seconds);
    return ok;
}

// Training replays graphs, so that is what is timed: the best of `rounds` launches of one with `runs` runs.
static bool time_graph(const Stopwatch *watch, int runs, int rounds, double *seconds, double *host_seconds) {
    cudaGraphExec_t graph = NULL;
    bool ok =
        replay_record(watch->device, watch->list, watch->list->count, *watch->memory, runs, 0, &graph) &&
        cuda_check(cudaGraphUpload(graph, watch->device->main.stream), "upload a graph");
    *seconds = INFINITY;
    for (int round = 0; ok && round < rounds; round++) {
        double total = 0;
        ok = time_launch(watch, graph, &total, host_seconds);
        *seconds = fmin(*seconds, total / runs);
    }
    if (graph)
        cudaGraphExecDestroy(graph);
    return ok;
}

// One run is enough if it is long. Short ones are repeated until the events' half microsecond is nothing.
static bool time_rounds(const Stopwatch *watch, double *seconds) {
    enum { ROUNDS = 3, MOST_RUNS = 16 };
    const double long_seconds = 5e-3, round_seconds = 2e-4;
    double host_seconds = 0;
    if (!time_graph(watch, 1, 1, seconds, &host_seconds))
        return false;
    const int runs = (int)fmin(MOST_RUNS, 1 + round_seconds / host_seconds);
    return host_seconds > long_seconds || time_graph(watch, runs, ROUNDS, seconds, &host_seconds);
}

// An idle GPU has low clocks, which would count against whatever is timed first.
static bool time_list(Backend *backend, const CallList *list, const Memory *memory, double *seconds) {
    const double warming_seconds = 0.2;
    Device *device = (Device *)backend;
    const CudaCall call = main_call(device);
    Stopwatch watch = {device, list, memory};
    bool ok = (device->is_warm || cuda_hold(&call, warming_seconds)) &&
              device_finish(device, "finish its work") &&
              cuda_check(cudaEventCreateWithFlags(&watch.start, 0), "create an event") &&
              cuda_check(cudaEventCreateWithFlags(&watch.stop, 0), "create an event") &&
              time_rounds(&watch, seconds);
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
