// What a device must offer. A backend knows ops and memory; it knows nothing of configs, layers or
// gradients. Work is queued in order, and only `read` waits for it.
#pragma once

#include "core/ops/op.h"

// An op made ready for a device.
typedef struct {
    const Op *op;
    const char *algorithm;    // for people
    int64_t workspace_bytes;  // scratch memory that the op needs while it runs
    int64_t workspace_offset; // in the arena, from the memory plan
    void *kernel;             // the backend's own
} Call;

// The start of each storage, in device memory.
typedef struct {
    void *base[STORAGE_COUNT];
} Memory;

// Two host buffers: the loader fills one while the device works from the other.
typedef struct {
    void *host[2];
    int64_t bytes; // of each
} Feed;

typedef struct Backend Backend;
struct Backend {
    char name[16];         // as in the config: cpu, cuda:0
    char description[160]; // for people
    int threads;
    int64_t memory_bytes;

    void (*close)(Backend *backend);

    // Zeroed device memory, or NULL with the error set.
    void *(*allocate)(Backend *backend, int64_t bytes);
    void (*release)(Backend *backend, void *memory, int64_t bytes);
    bool (*write)(Backend *backend, void *device, const void *host, int64_t bytes);
    bool (*read)(Backend *backend, void *host, const void *device, int64_t bytes);

    // Chooses the algorithm for `call->op` by its shapes, never by timing. An op that the backend lacks
    // fails here. `discard` is also called after a `prepare` that failed.
    bool (*prepare)(Backend *backend, Call *call);
    void (*discard)(Backend *backend, Call *call);
    bool (*run)(Backend *backend, const Call *calls, int count, const Memory *memory);

    // `feed->bytes` is given; the backend allocates the buffers. A filled buffer is uploaded, its batches
    // are selected one by one to become STORAGE_BATCH, and it is recycled before it is filled again.
    // A device that works from host memory leaves `feed_upload` and `feed_recycle` NULL.
    bool (*feed_open)(Backend *backend, Feed *feed);
    void (*feed_close)(Backend *backend, Feed *feed);
    bool (*feed_upload)(Backend *backend, Feed *feed, int slot, int64_t bytes);
    void *(*feed_select)(Backend *backend, Feed *feed, int slot, Range bytes);
    bool (*feed_recycle)(Backend *backend, Feed *feed, int slot);
};

static inline void *memory_address(const Memory *memory, const Tensor *tensor) {
    return tensor ? (char *)memory->base[tensor->storage] + tensor->offset : NULL;
}

static inline Operands call_operands(const Call *call, const Memory *memory) {
    Operands data;
    for (int i = 0; i < OP_INPUTS; i++)
        data.in[i] = memory_address(memory, call->op->in[i]);
    for (int i = 0; i < OP_OUTPUTS; i++)
        data.out[i] = memory_address(memory, call->op->out[i]);
    data.workspace = (char *)memory->base[STORAGE_ARENA] + call->workspace_offset;
    data.step = (const StepValues *)memory->base[STORAGE_BATCH];
    return data;
}
