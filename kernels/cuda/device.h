// One GPU: its streams and library handles, and the parts of the Backend that other files provide.
#pragma once

#include <cublas_v2.h>
#include <cudnn.h>

#include "kernels/cuda/kernel.h"
#include "kernels/cuda/plugin.h"

enum { BLAS_WORKSPACE_BYTES = 32 << 20 }; // what cuBLAS recommends from Hopper on

typedef struct Device {
    Backend backend;
    cudaStream_t compute, copy;
    cublasHandle_t blas;
    cudnnHandle_t dnn;
    void *blas_workspace;
    struct Monitor *monitor; // NULL without NVML
    struct Peers *peers;     // NULL until it joins other ranks
    bool debugging;          // no graphs, and a wait after each op
} Device;

extern PluginHost plugin_host;

Backend *device_open(int gpu, Precision precision);
bool device_measure_memory(Backend *backend);

// Both wait for the compute stream. The second is for cleaning up, and keeps the error that led there.
bool device_finish(const Device *device, const char *action);
bool device_drain(const Device *device);

bool blas_check(cublasStatus_t status, const char *action);
bool dnn_check(cudnnStatus_t status, const char *action);

// calls.c
bool calls_prepare(Backend *backend, Call *call);
void calls_discard(Backend *backend, Call *call);
bool calls_run(Backend *backend, CallList *list, const Memory *memory);
void calls_forget(Backend *backend, CallList *list);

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
// event, or with NULL for the compute stream, and returns once that wait would. Alone, it does nothing.
bool peers_await(const Device *device, cudaEvent_t event);

// monitor.c
struct Monitor *monitor_open(const char *bus_address);
void monitor_close(struct Monitor *monitor);
double monitor_utilization(Backend *backend);
