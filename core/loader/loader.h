// A thread that reads passes from disk into one of the backend's two buffers while the other is in use.
// Small passes travel many to a buffer, so a tiny step meets no lock and no system call.
// Under LOADING_ON_DEMAND there is no such thread, and loader_next reads the pass itself.
#pragma once

#include "core/graph/backend.h"
#include "core/loader/pass_reader.h"

typedef struct Loader Loader;

// What a loader takes of the device's memory.
int64_t loader_bytes(const Backend *backend, const LoaderJob *job);

// What the job points to must outlive the loader.
Loader *loader_start(Backend *backend, const LoaderJob *job);
void loader_stop(Loader *loader);
const LoaderJob *loader_job(const Loader *loader);

// Lets a job that awaits grants go on to this step. Once those passes have been taken, the loader reads
// nothing until the next grant.
void loader_grant(Loader *loader, int64_t end);

// The device address of the next pass, which lasts until the next call. Passes come in the order that
// the job's Batching gives.
void *loader_next(Loader *loader);

// StepValues.time of that pass.
int loader_time(const Loader *loader);

// Seconds spent waiting for passes since the last call.
double loader_take_wait(Loader *loader);
