// One GPU: its streams and library handles, and the parts of the Backend that other files provide.
#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn.h>

#include "kernels/cuda/kernel.h"
#include "kernels/cuda/plugin.h"

enum { BLAS_WORKSPACE_BYTES = 32 << 20 }; // what cuBLAS recommends from Hopper on

// A stream, with all that the work on it cannot share with another.
typedef struct Branch {
    cudaStream_t stream;
    cublasHandle_t blas;
    cudnnHandle_t dnn;
    void *blas_workspace;
    unsigned *tickets;
    cudaEvent_t reached; // for the other branch to wait on, at a fork or a join
} Branch;

// A pass in the feed that is still to be copied to its fixed address.
typedef struct {
    const char *from; // NULL for none
    char *to;
    int64_t bytes;
    bool has_room; // for PASSES_IN_HAND of them
} Selection;

// Runs of one list on passes in a row, which are held back to be launched as one graph.
typedef struct {
    CallList *list;
    Memory memory;
    Selection first;
    int count;
} Backlog;

typedef struct Device {
    Backend backend;
    int architecture, processors; // 90 is compute capability 9.0
    int64_t total_bytes;
    Branch main, side;
    cudaStream_t copy;
    cublasLtHandle_t blas_lt;
    Selection selected;
    Backlog backlog;
    Comparison *comparison;  // in device memory
    bool is_warm;            // it has been kept busy long enough to raise its clocks
    struct Monitor *monitor; // NULL without NVML
    struct Peers *peers;     // NULL until it joins other ranks
    bool debugging;          // no graphs, no branches, and a wait after each op
} Device;

static inline cudnnHandle_t cuda_dnn(const CudaCall *call) {
    return call->branch->dnn;
}

static inline cublasComputeType_t blas_compute_type(const CudaCall *call) {
    const bool rounds = call->device->backend.precision == PRECISION_TF32 && !call->op->type->only_f32;
    return rounds ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

// `call`, to be queued on this branch.
static inline CudaCall call_on(CudaCall call, const Branch *branch) {
    call.branch = branch;
    call.stream = branch->stream;
    call.tickets = branch->tickets;
    return call;
}

// For kernels that belong to no op.
static inline CudaCall main_call(Device *device) {
    CudaCall call = {.device = device};
    return call_on(call, &device->main);
}

extern PluginHost plugin_host;

Backend *device_open(int gpu);
bool device_measure_memory(Backend *backend);

// The side branch yields. Otherwise the thousands of blocks of one large update would hold up the chain.
typedef enum { STREAM_URGENT = -1, STREAM_YIELDING = 0 } StreamPriority;
bool stream_open(cudaStream_t *stream, StreamPriority priority);

bool event_open(cudaEvent_t *event, unsigned flags);

// Both wait for all queued work. The second is for cleaning up, and keeps the error that led there.
bool device_finish(Device *device, const char *action);
bool device_drain(Device *device);

bool blas_check(cublasStatus_t status, const char *action);
bool dnn_check(cudnnStatus_t status, const char *action);

// identify.c: checks that the GPU and the libraries will do, and describes them.
bool device_identify(Device *device);

// calls.c
int calls_candidates(Backend *backend, OpSpan all, int first, Candidate found[MOST_CANDIDATES]);
bool calls_prepare(Backend *backend, Call *call);
void calls_discard(Backend *backend, Call *call);

// Queues the calls in this range one by one, and ends with the main branch waiting for the other.
bool calls_queue(Device *device, const CallList *list, Range range, const Memory *memory);

// How many calls, from the first, may go into a graph. NCCL wants all ranks to record a sum together, and to
// replay those same graphs together.
int calls_recordable(const CallList *list);

// replay.c
bool replay_run(Backend *backend, CallList *list, const Memory *memory);
void replay_forget(Backend *backend, CallList *list);
bool replay_backlog(Device *device); // comes before all else that is queued on the main branch

// probe.c
extern const Probe cuda_probe;

// feed.c
bool feed_open(Backend *backend, Feed *feed);
void feed_close(Backend *backend, Feed *feed);
bool feed_upload(Backend *backend, Feed *feed, int slot, int64_t bytes);
void *feed_select(Backend *backend, Feed *feed, int slot, int pass);
bool feed_recycle(Backend *backend, Feed *feed, int slot);

// peers.c
bool peers_join(Backend *backend, struct Ranks *ranks);
void peers_close(Device *device);

// A broken link stalls the streams for good, and only NCCL knows of it. So this comes before each wait for an
// event, or with NULL for the main branch, and returns once that wait would. Alone, it does nothing.
bool peers_await(const Device *device, cudaEvent_t event);

// monitor.c
struct Monitor *monitor_open(const char *bus_address);
void monitor_close(struct Monitor *monitor);
double monitor_utilization(Backend *backend);
