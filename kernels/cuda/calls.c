// Prepares ops, and runs a list of them as one CUDA graph.
#include <stdlib.h>
#include <string.h>

#include "core/ops/reduce.h"
#include "kernels/cuda/device.h"

static const CudaKernel *const kernels[] = {
#define REGISTER(name) &(name),
#include "generated/CudaKernel.h"
};

bool calls_prepare(Backend *backend, Call *call) {
    Device *device = (Device *)backend;
    const CudaKernel *kernel = NULL;
    for (int i = 0; i < COUNT_OF(kernels); i++)
        if (strcmp(kernels[i]->op, call->op->type->name) == 0)
            kernel = kernels[i];
    if (!kernel)
        return fail("the CUDA backend has no kernel for %s", call->op->type->name);
    CudaCall *own = call->kernel = malloc(sizeof *own);
    if (!own)
        return fail("out of memory");
    *own = (CudaCall){call->op, device, device->compute, kernel, .algorithm = "CUDA kernel"};
    if (kernel->prepare && !kernel->prepare(own))
        return false;
    call->algorithm = own->algorithm;
    call->workspace_bytes = own->workspace_bytes;
    return true;
}

void calls_discard(Backend *backend, Call *call) {
    CudaCall *own = call->kernel;
    if (own && own->kernel->discard) {
        device_drain((Device *)backend); // queued work may still use the plan
        own->kernel->discard(own);
    }
    free(own);
    call->kernel = NULL;
}

static bool queue_calls(const Device *device, const CallList *list, const Memory *memory) {
    for (const Call *call = list->calls; call < list->calls + list->count; call++) {
        const CudaCall *own = call->kernel;
        Operands data = call_operands(call, memory);
        if (!own->kernel->run(own, &data) || (device->debugging && !device_finish(device, "finish the op")))
            return fail("%s, %s: %s", call->op->layer ? call->op->layer : "a sample", call->op->type->name,
                        error_last()->message);
    }
    return true;
}

// A graph holds the addresses that it was recorded with.
typedef struct {
    cudaGraphExec_t graph;
    Memory memory;
    int count; // of the calls that it holds, from the first on
} Recording;

static void drop_graph(const Device *device, Recording *recording) {
    if (recording->graph) {
        device_drain(device);
        cudaGraphExecDestroy(recording->graph);
    }
    recording->graph = NULL;
}

// Thread-local capture leaves other threads free to use CUDA. It must be ended even when it has failed.
static bool record(const Device *device, const CallList *list, const Memory *memory, Recording *recording) {
    cudaGraph_t graph = NULL;
    drop_graph(device, recording);
    recording->memory = *memory;
    if (!cuda_check(cudaStreamBeginCapture(device->compute, cudaStreamCaptureModeThreadLocal),
                    "begin a graph"))
        return false;
    bool ok = queue_calls(device, list, memory);
    cudaError_t ended = cudaStreamEndCapture(device->compute, &graph);
    ok = ok && cuda_check(ended, "record a graph") &&
         cuda_check(cudaGraphInstantiate(&recording->graph, graph, 0), "build a graph");
    if (graph)
        cudaGraphDestroy(graph);
    return ok;
}

// NCCL wants all ranks to record a sum together, and to replay those same graphs together.
static int count_recordable(const CallList *list) {
    for (int i = 0; i < list->count; i++) {
        const CudaCall *own = list->calls[i].kernel;
        if (own->kernel == &reduce_kernel && ((const ReduceAttributes *)own->op->attributes)->unpaired)
            return i;
    }
    return list->count;
}

// The first run is not recorded, because the libraries set themselves up in it, which a capture forbids.
bool calls_run(Backend *backend, CallList *list, const Memory *memory) {
    const Device *device = (Device *)backend;
    Recording *recording = list->recording;
    if (device->debugging || (recording && !recording->count))
        return queue_calls(device, list, memory);
    if (!recording) {
        list->recording = recording = malloc(sizeof *recording);
        if (!recording)
            return fail("out of memory");
        *recording = (Recording){.count = count_recordable(list)};
        return queue_calls(device, list, memory);
    }
    const CallList recorded = {list->calls, recording->count},
                   rest = {list->calls + recording->count, list->count - recording->count};
    bool current = recording->graph && memcmp(&recording->memory, memory, sizeof *memory) == 0;
    return (current || record(device, &recorded, memory, recording)) &&
           cuda_check(cudaGraphLaunch(recording->graph, device->compute), "launch a step") &&
           queue_calls(device, &rest, memory);
}

void calls_forget(Backend *backend, CallList *list) {
    drop_graph((Device *)backend, list->recording);
    free(list->recording);
    list->recording = NULL;
}
