// The GPUs of the other ranks, reached through NCCL, which is loaded only when there are any.
//
//     a branch          fills a tensor and records `filled`; later waits for an exchange's `ended`
//     exchange stream   waits for `filled`, exchanges the tensor, and records `ended`
//
// So exchanges overlap the pass, and a capture takes the exchange stream in and gets it back.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/ops/exchange.h"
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
    X(ncclReduceScatter)     \
    X(ncclAllGather)         \
    X(ncclGetErrorString)    \
    X(ncclGetLastError)

enum { MOST_PENDING = 64 };

typedef struct Peers {
#define DECLARE(name) __typeof__(name) *(name);
    NCCL_FUNCTIONS(DECLARE)
#undef DECLARE
    ncclComm_t communicator;
    cudaStream_t stream;
    cudaEvent_t filled, ended[MOST_PENDING]; // the second is a ring
    int rank, count;
    int64_t started;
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
    peers->rank = ranks->rank;
    peers->count = ranks->count;
    for (int i = 0; i < MOST_PENDING; i++)
        if (!event_open(&peers->ended[i], cudaEventDisableTiming))
            return false;
    return load_nccl(peers) && nccl_check(peers, peers->ncclGetVersion(&own->version), "start") &&
           stream_open(&peers->stream, STREAM_URGENT) && event_open(&peers->filled, cudaEventDisableTiming) &&

           (!ranks_leads(ranks) || nccl_check(peers, peers->ncclGetUniqueId(&own->id), "start"));
}

// A sum must be in a graph on all ranks or on none, and debugging turns graphs off.
static bool check_invitation(const Invitation *own, const Invitation *first) {
    if (own->version != first->version)
        return refuse("it has version %d of NCCL, and rank 0 has %d", own->version, first->version);
    return own->debugging == first->debugging || refuse("TRAINER_CUDA_DEBUG is not the same as on rank 0");
}

static ncclResult_t queue_parcel(const Peers *peers, Parcel parcel) {
    const size_t floats = (size_t)parcel.bytes / sizeof(float),
                 share_bytes = (size_t)(parcel.bytes / peers->count);
    char *own = (char *)parcel.values + (size_t)peers->rank * share_bytes;
    if (parcel.kind == EXCHANGE_GATHER)
        return peers->ncclAllGather(own, parcel.values, share_bytes, NCCL_UINT8, peers->communicator,
                                    peers->stream);
    if (parcel.kind == EXCHANGE_SCATTER)
        return peers->ncclReduceScatter(parcel.values, own, share_bytes / sizeof(float), NCCL_FLOAT32,
                                        NCCL_SUM, peers->communicator, peers->stream);
    return peers->ncclAllReduce(parcel.values, parcel.values, floats, NCCL_FLOAT32, NCCL_SUM,
                                peers->communicator, peers->stream);
}

static bool start(Peers *peers, cudaStream_t branch, Parcel parcel) {
    const char *action = "exchange with the ranks";
    return cuda_check(cudaEventRecord(peers->filled, branch), action) &&
           cuda_check(cudaStreamWaitEvent(peers->stream, peers->filled, 0), action) &&
           nccl_check(peers, queue_parcel(peers, parcel), action) &&
           cuda_check(cudaEventRecord(peers->ended[peers->started++ % MOST_PENDING], peers->stream), action);
}

// With more pending than the ring holds, it waits for a later exchange than it must.
static bool await(const Peers *peers, cudaStream_t branch, int pending) {
    const int64_t last = peers->started - 1 - min64(pending, MOST_PENDING - 1);
    return cuda_check(cudaStreamWaitEvent(branch, peers->ended[last % MOST_PENDING], 0),
                      "wait for the ranks");
}

// NCCL connects, and takes its buffers, at the first sum that needs each of its algorithms. A short and a
// long sum of scratch memory bring that forward, to before free memory is measured.
static bool warm_up(Device *device) {
    const Branch *main = &device->main;
    return start(device->peers, main->stream, (Parcel){EXCHANGE_SUM, main->blas_workspace, sizeof(float)}) &&
           start(device->peers, main->stream,
                 (Parcel){EXCHANGE_SUM, main->blas_workspace, BLAS_WORKSPACE_BYTES / 2}) &&
           await(device->peers, main->stream, 0) && device_finish(device, "reach the ranks");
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
    for (int i = 0; i < MOST_PENDING && peers->ended[i]; i++)
        cudaEventDestroy(peers->ended[i]);
    if (peers->stream)
        cudaStreamDestroy(peers->stream);
    free(peers);
    device->peers = NULL;
}

// When debugging, each exchange ends with its own op, so that an error names it.
static bool run(const CudaCall *call, const Operands *data) {
    const ExchangeAttributes *exchange = call->op->attributes;
    const Device *device = call->device;
    for (int after = 0; after < 2; after++) {
        const Range bytes = exchange_cleared(call->op, after);
        if (bytes.begin < bytes.end &&
            !cuda_clear(call, (char *)data->in[0] + bytes.begin, bytes.end - bytes.begin))
            return false;
    }
    if (!device->peers)
        return true;
    if (exchange->kind && !start(device->peers, call->stream,
                                 (Parcel){exchange->kind, data->in[0], tensor_bytes(call->op->in[0])}))
        return false;
    return device->debugging ? await(device->peers, call->stream, 0)
                             : !exchange->waits || await(device->peers, call->stream, exchange->pending);
}

const CudaKernel exchange_kernel = {"exchange", run};
