// Runs a list of calls as one CUDA graph. A very short step would still spend most of its time being
// launched, so steps on passes in a row are held back, and PASSES_IN_HAND of them go as one graph.
#include <stdlib.h>

#include "kernels/cuda/device.h"

enum { SHORT_STEP_CALLS = 24 };

// A graph holds the addresses that it was recorded with.
typedef struct {
    cudaGraphExec_t graph;
    Memory memory;
} RecordedGraph;

typedef struct {
    RecordedGraph one, many;
    int count; // of the calls that a graph holds, from the first on
} Recording;

static void drop_graph(Device *device, RecordedGraph *graph) {
    if (graph->graph) {
        device_drain(device);
        cudaGraphExecDestroy(graph->graph);
    }
    graph->graph = NULL;
}

// A graph of `steps` runs of the list's first `count` calls, each on a batch `pass_bytes` after the last.
// Thread-local capture leaves other threads free to use CUDA. It must be ended even when it has failed.
static bool record(Device *device, const CallList *list, int count, Memory memory, int steps,
                   int64_t pass_bytes, cudaGraphExec_t *graph) {
    cudaGraph_t captured = NULL;
    bool ok = cuda_check(cudaStreamBeginCapture(device->main.stream, cudaStreamCaptureModeThreadLocal),
                         "begin a graph");
    if (!ok)
        return false;
    for (int step = 0; ok && step < steps; step++) {
        ok = calls_queue(device, list, (Range){0, count}, &memory);
        memory.base[STORAGE_BATCH] = (char *)memory.base[STORAGE_BATCH] + pass_bytes;
    }
    const cudaError_t ended = cudaStreamEndCapture(device->main.stream, &captured);
    if (!ok)
        cudaGetLastError();
    ok = ok && cuda_check(ended, "record a graph") &&
         cuda_check(cudaGraphInstantiate(graph, captured, cudaGraphInstantiateFlagUseNodePriority),
                    "build a graph");
    if (captured)
        cudaGraphDestroy(captured);
    return ok;
}

static bool launch(Device *device, const CallList *list, const Memory *memory, int steps,
                   int64_t pass_bytes) {
    Recording *recording = list->recording;
    RecordedGraph *graph = steps > 1 ? &recording->many : &recording->one;
    if (!graph->graph || memcmp(&graph->memory, memory, sizeof *memory) != 0) {
        drop_graph(device, graph);
        graph->memory = *memory;
        if (!record(device, list, recording->count, *memory, steps, pass_bytes, &graph->graph))
            return false;
    }
    return cuda_check(cudaGraphLaunch(graph->graph, device->main.stream), "launch a step");
}

static bool copy_passes_in(const Device *device, Selection passes, int count) {
    return !passes.from || cuda_check(cudaMemcpyAsync(passes.to, passes.from, (size_t)(count * passes.bytes),
                                                      cudaMemcpyDeviceToDevice, device->main.stream),
                                      "take up a batch");
}

// The first run is not recorded, because the libraries set themselves up in it, which a capture forbids.
static bool run_once(Device *device, CallList *list, const Memory *memory) {
    Recording *recording = list->recording;
    const int recorded = recording && (!device->debugging || list->on_trial) ? recording->count : 0;
    if (!recording) {
        list->recording = recording = calloc(1, sizeof *recording);
        if (!recording)
            return fail("out of memory");
        recording->count = calls_recordable(list);
    }
    return (!recorded || launch(device, list, memory, 1, 0)) &&
           calls_queue(device, list, (Range){recorded, list->count}, memory);
}

bool replay_backlog(Device *device) {
    Backlog backlog = device->backlog;
    device->backlog.count = 0;
    if (backlog.count == PASSES_IN_HAND)
        return copy_passes_in(device, backlog.first, backlog.count) &&
               launch(device, backlog.list, &backlog.memory, backlog.count, backlog.first.bytes);
    for (; backlog.count > 0; backlog.count--, backlog.first.from += backlog.first.bytes)
        if (!copy_passes_in(device, backlog.first, 1) || !run_once(device, backlog.list, &backlog.memory))
            return false;
    return true;
}

// Ranks must launch their sums in step with their other exchanges.
static bool may_wait(const Device *device, const CallList *list, Selection pass) {
    return list->tuned && list->recording && list->count <= SHORT_STEP_CALLS && pass.from && pass.has_room &&
           !device->peers && !device->debugging;
}

static bool follows_on(const Backlog *backlog, const CallList *list, const Memory *memory, Selection pass) {
    return backlog->count && backlog->list == list && memcmp(&backlog->memory, memory, sizeof *memory) == 0 &&
           pass.from == backlog->first.from + backlog->count * pass.bytes;
}

bool replay_run(Backend *backend, CallList *list, const Memory *memory) {
    Device *device = (Device *)backend;
    Backlog *backlog = &device->backlog;
    const Selection pass =
        device->selected.to == memory->base[STORAGE_BATCH] ? device->selected : (Selection){0};
    device->selected = (Selection){0};
    if (!may_wait(device, list, pass))
        return replay_backlog(device) && copy_passes_in(device, pass, 1) && run_once(device, list, memory);
    if (!follows_on(backlog, list, memory, pass)) {
        if (!replay_backlog(device))
            return false;
        *backlog = (Backlog){list, *memory, pass};
    }
    return ++backlog->count < PASSES_IN_HAND || replay_backlog(device);
}

void replay_forget(Backend *backend, CallList *list) {
    Device *device = (Device *)backend;
    Recording *recording = list->recording;
    device_drain(device);
    drop_graph(device, &recording->one);
    drop_graph(device, &recording->many);
    free(recording);
    list->recording = NULL;
}
