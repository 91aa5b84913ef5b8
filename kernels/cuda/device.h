// One GPU: its streams and library handles, and the parts of the Backend that other files provide.
#pragma once

#include <cublas_v2.h>
#include <cudnn.h>

#include "kernels/cuda/kernel.h"

typedef struct Device {
    Backend backend;
    cudaStream_t compute, copy;
    cublasHandle_t blas;
    cudnnHandle_t dnn;
    void *blas_workspace;
    struct Monitor *monitor; // NULL without NVML
    bool debugging;          // no graphs, and a wait after each op
} Device;

Backend *device_open(int gpu, Precision precision);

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

// monitor.c
struct Monitor *monitor_open(int gpu);
void monitor_close(struct Monitor *monitor);
double monitor_utilization(Backend *backend);
