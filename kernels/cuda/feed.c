// Batches on their way to the GPU. Each of two slots has a pinned buffer and a device buffer:
//
//     loader thread   fills pinned[slot]
//     copy stream     waits for consumed[slot], copies pinned[slot] to uploaded[slot], records copied[slot]
//     main branch     waits for copied[slot]; then, for each pass, copies it to `current` and runs on it;
//                     records consumed[slot]
//     host            waits for copied[slot], and hands pinned[slot] back to the loader
//
// The host queues a slot while the GPU still works on the one before, so copies overlap compute. Its one wait
// is for a copy, never for a step, and that also keeps it from running ever further ahead.
#include <stdlib.h>

#include "kernels/cuda/device.h"

typedef struct {
    char *uploaded[2];
    char *current; // a graph's addresses are fixed, so every pass is brought here
    cudaEvent_t copied[2], consumed[2];
} DeviceFeed;

bool feed_open(Backend *backend, Feed *feed) {
    // A wait sleeps, and leaves the core to the loader.
    const unsigned flags = cudaEventDisableTiming | cudaEventBlockingSync;
    DeviceFeed *own = feed->device_side = calloc(1, sizeof *own);
    if (!own)
        return fail("out of memory");
    const size_t in_hand = (size_t)feed_bytes_in_hand(feed->bytes, feed->pass_bytes);
    bool ok = cuda_check(cudaMalloc((void **)&own->current, in_hand), "allocate memory for a batch");
    for (int slot = 0; ok && slot < 2; slot++)
        ok = cuda_check(cudaMallocHost(&feed->host[slot], (size_t)feed->bytes), "pin memory for batches") &&
             cuda_check(cudaMalloc((void **)&own->uploaded[slot], (size_t)feed->bytes),
                        "allocate memory for batches") &&
             event_open(&own->copied[slot], flags) && event_open(&own->consumed[slot], flags);
    if (!ok)
        feed_close(backend, feed);
    return ok;
}

void feed_close(Backend *backend, Feed *feed) {
    Device *device = (Device *)backend;
    DeviceFeed *own = feed->device_side;
    // Freeing waits for the GPU. Behind a broken link it would never return, and the process is about to end.
    if (!device_drain(device) && device->peers)
        return;
    device->selected = (Selection){0};
    cudaStreamSynchronize(device->copy);
    for (int slot = 0; slot < 2; slot++) {
        if (own->copied[slot])
            cudaEventDestroy(own->copied[slot]);
        if (own->consumed[slot])
            cudaEventDestroy(own->consumed[slot]);
        if (feed->host[slot])
            cudaFreeHost(feed->host[slot]);
        cudaFree(own->uploaded[slot]);
    }
    cudaFree(own->current);
    free(own);
    *feed = (Feed){.bytes = feed->bytes, .pass_bytes = feed->pass_bytes};
}

// An event that was never recorded counts as complete, so the first uploads do not wait.
bool feed_upload(Backend *backend, Feed *feed, int slot, int64_t bytes) {
    const Device *device = (Device *)backend;
    const DeviceFeed *own = feed->device_side;
    const char *action = "upload a batch";
    return cuda_check(cudaStreamWaitEvent(device->copy, own->consumed[slot], 0), action) &&
           cuda_check(cudaMemcpyAsync(own->uploaded[slot], feed->host[slot], (size_t)bytes,
                                      cudaMemcpyHostToDevice, device->copy),
                      action) &&
           cuda_check(cudaEventRecord(own->copied[slot], device->copy), action) &&
           cuda_check(cudaStreamWaitEvent(device->main.stream, own->copied[slot], 0), action);
}

// The copy is left to the run that follows, which may take several passes at once.
void *feed_select(Backend *backend, Feed *feed, int slot, int pass) {
    const DeviceFeed *own = feed->device_side;
    ((Device *)backend)->selected = (Selection){.from = own->uploaded[slot] + pass * feed->pass_bytes,
                                                .to = own->current,
                                                .bytes = feed->pass_bytes,
                                                .has_room = feed->bytes >= PASSES_IN_HAND * feed->pass_bytes};
    return own->current;
}

bool feed_recycle(Backend *backend, Feed *feed, int slot) {
    Device *device = (Device *)backend;
    const DeviceFeed *own = feed->device_side;
    return replay_backlog(device) &&
           cuda_check(cudaEventRecord(own->consumed[slot], device->main.stream), "release a batch") &&
           peers_await(device, own->copied[slot]) &&
           cuda_check(cudaEventSynchronize(own->copied[slot]), "finish an upload");
}
