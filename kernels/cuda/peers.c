// The GPUs of the other ranks, reached through NCCL, which is loaded only when there are any.
//
//     a branch        fills a bucket and records `filled`; after the last bucket, waits for `summed`
//     sum stream      waits for `filled`, and sums the bucket; after the last bucket, records `summed`
//
// So sums overlap the backward pass, and a capture takes the sum stream in and gets it back.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/ops/reduce.h"
#include "core/ranks/ranks.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/nccl_api.h"

#define NCCL_FUNCTIONS(X)    \
    X(ncclGetVersion)        \
    X(ncclGetUniqueId)       \
    X(ncclCommInitRank)      \
    X(ncclCommDestroy)       \
    X(ncclCommAbort)         \
    X(ncclCommGetAsyncError) \
    X(ncclAllReduce)         \
    X(ncclGetErrorString)    \
    X(ncclGetLastError)

typedef struct Peers {
#define DECLARE(name) __typeof__(name) *(name);
    NCCL_FUNCTIONS(DECLARE)
#undef DECLARE
    ncclComm_t communicator;
    cudaStream_t stream;
    cudaEvent_t filled, summed;
} Peers;

static bool nccl_check(const Peers *peers, ncclResult_t status, const char *action) {
    if (status == NCCL_SUCCESS)
        return true;
    const char *detail = peers->ncclGetLastError(peers->communicator);
    return fail("NCCL could not %s: %s%s%.300s; NCCL_DEBUG=WARN shows more", action,
                peers->ncclGetErrorString(status), detail && *detail ? "; " : "", detail ? detail : "");
}

// It is never unloaded, because it has threads of its own.
static bool load_nccl(Peers *peers) {
    const char *given = getenv("TRAINER_NCCL"), *name = given && *given ? given : "libnccl.so.2";
    const char *missing = NULL;
    void *library = plugin_host.load_library(name);
    if (!library)
        return refuse("several GPUs need NCCL, which does not load (%s). Install it (pip install "
                      "nvidia-nccl-cu%d), or name its file in TRAINER_NCCL",
                      error_last()->message, CUDART_VERSION / 1000);
#define FIND(function)                                                   \
    peers->function = (__typeof__(function) *)dlsym(library, #function); \
    missing = peers->function ? missing : #function;
    NCCL_FUNCTIONS(FIND)
#undef FIND
    return !missing || refuse("%.300s has no %s; several GPUs need NCCL 2.13 or later", name, missing);
}

// What rank 0 tells the others.
typedef struct {
    ncclUniqueId id;
    int version;
    bool debugging;
} Invitation;

static bool get_ready(Device *device, const Ranks *ranks, Invitation *own) {
    Peers *peers = device->peers = calloc(1, sizeof *peers);
    if (!peers)
        return fail("out of memory");
    return load_nccl(peers) && nccl_check(peers, peers->ncclGetVersion(&own->version), "start") &&
           stream_open(&peers->stream, STREAM_URGENT) &&
           cuda_check(cudaEventCreateWithFlags(&peers->filled, cudaEventDisableTiming), "create an event") &&
           cuda_check(cudaEventCreateWithFlags(&peers->summed, cudaEventDisableTiming), "create an event") &&
           (!ranks_leads(ranks) || nccl_check(peers, peers->ncclGetUniqueId(&own->id), "start"));
}

// A sum must be in a graph on all ranks or on none, and debugging turns graphs off.
static bool check_invitation(const Invitation *own, const Invitation *first) {
    if (own->version != first->version)
        return refuse("it has version %d of NCCL, and rank 0 has %d", own->version, first->version);
    return own->debugging == first->debugging || refuse("TRAINER_CUDA_DEBUG is not the same as on rank 0");
}

static bool queue_sum(const Peers *peers, cudaStream_t branch, void *values, int64_t count, bool last) {
    const char *action = "sum over the ranks";
    return cuda_check(cudaEventRecord(peers->filled, branch), action) &&
           cuda_check(cudaStreamWaitEvent(peers->stream, peers->filled, 0), action) &&
           nccl_check(peers,
                      peers->ncclAllReduce(values, values, (size_t)count, NCCL_FLOAT32, NCCL_SUM,
                                           peers->communicator, peers->stream),
                      action) &&
           (!last || (cuda_check(cudaEventRecord(peers->summed, peers->stream), action) &&
                      cuda_check(cudaStreamWaitEvent(branch, peers->summed, 0), action)));
}

// NCCL connects, and takes its buffers, at the first sum that needs each of its algorithms. A short and a
// long sum of scratch memory bring that forward, to before free memory is measured.
static bool warm_up(Device *device) {
    const Branch *main = &device->main;
    enum { LONG_SUM = BLAS_WORKSPACE_BYTES / 2 / sizeof(float) };
    return queue_sum(device->peers, main->stream, main->blas_workspace, 1, false) &&
           queue_sum(device->peers, main->stream, main->blas_workspace, LONG_SUM, true) &&
           device_finish(device, "reach the ranks");
}

// ncclCommInitRank waits for every rank, so none enters it until all are known to be coming.
static bool connect_all(Backend *backend, Ranks *ranks) {
    Device *device = (Device *)backend;
    Invitation own = {.debugging = device->debugging};
    bool ready = get_ready(device, ranks, &own);
    if (!plugin_host.ranks_agree(ranks, ready) || !ready)
        return false;
    Peers *peers = device->peers;
    Invitation first = own;
    return plugin_host.ranks_broadcast(ranks, &first, sizeof first) &&
           plugin_host.ranks_agree(ranks, check_invitation(&own, &first)) &&
           nccl_check(peers,
                      peers->ncclCommInitRank(&peers->communicator, ranks->count, first.id, ranks->rank),
                      "connect the GPUs") &&
           warm_up(device) && device_measure_memory(backend);
}

// NCCL logs to what is `stdout` as it starts, and ours may be JSON. NCCL_DEBUG_FILE=/dev/stderr would not do:
// it empties a file that standard error goes to, and older versions print their banner to `stdout` anyway.
bool peers_join(Backend *backend, Ranks *ranks) {
    FILE *own = stdout;
    stdout = stderr;
    bool ok = connect_all(backend, ranks);
    stdout = own;
    return ok;
}

static bool links_hold(const Peers *peers) {
    ncclResult_t state = NCCL_SUCCESS;
    return nccl_check(peers, peers->ncclCommGetAsyncError(peers->communicator, &state), "report its state") &&
           nccl_check(peers, state, "finish a sum");
}

bool peers_await(const Device *device, cudaEvent_t event) {
    enum { PAUSE_MICROSECONDS = 20 };
    const Peers *peers = device->peers;
    while (peers && peers->communicator &&
           (event ? cudaEventQuery(event) : cudaStreamQuery(device->main.stream)) == cudaErrorNotReady) {
        if (!links_hold(peers))
            return false;
        usleep(PAUSE_MICROSECONDS);
    }
    return true;
}

// Every graph is gone by now. NCCL would wait for ever for one that holds a sum.
void peers_close(Device *device) {
    Peers *peers = device->peers;
    if (!peers)
        return;
    if (peers->communicator)
        (device_drain(device) ? peers->ncclCommDestroy : peers->ncclCommAbort)(peers->communicator);
    if (peers->filled)
        cudaEventDestroy(peers->filled);
    if (peers->summed)
        cudaEventDestroy(peers->summed);
    if (peers->stream)
        cudaStreamDestroy(peers->stream);
    free(peers);
    device->peers = NULL;
}

// When debugging, each sum ends with its own op, so that an error names it.
static bool run(const CudaCall *call, const Operands *data) {
    const ReduceAttributes *reduce = call->op->attributes;
    const Tensor *bucket = call->op->in[0];
    const Device *device = call->device;
    return (!reduce->is_empty ||
            cuda_check(cudaMemsetAsync(data->in[0], 0, (size_t)tensor_bytes(bucket), call->stream),
                       "clear gradients")) &&
           (!device->peers || queue_sum(device->peers, call->stream, data->in[0], tensor_count(bucket),
                                        reduce->last || device->debugging));
}

const CudaKernel reduce_kernel = {"reduce", run};
