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

// Calls that run one after the other.
typedef struct {
    Call *calls;
    int count;
    void *recording; // the backend's own, if it can replay them as one launch
} CallList;

// The start of each storage, in device memory.
typedef struct {
    void *base[STORAGE_COUNT];
} Memory;

// Two host buffers: the loader fills one while the device works from the other.
typedef struct {
    void *host[2];
    int64_t bytes, pass_bytes; // of each buffer, and of each pass in it
    void *device_side;         // the backend's own
} Feed;

// Parameters, their gradients and statistics are always F32. TF32 rounds the inputs of products; the last
// two also store activations in 16 bits.
typedef enum { PRECISION_FP32, PRECISION_TF32, PRECISION_BF16, PRECISION_FP16 } Precision;

static inline DType activation_dtype(Precision precision) {
    return precision == PRECISION_BF16 ? DTYPE_BF16 : precision == PRECISION_FP16 ? DTYPE_F16 : DTYPE_F32;
}

struct Ranks;

typedef struct Backend Backend;
struct Backend {
    char name[16];         // as in the config: cpu, cuda:0
    char description[160]; // for people
    char identity[32];     // tells a GPU from the others of its machine, however each process numbers them
    int threads;
    bool feeds_hard;      // set before `prepare`: loading needs a core, which a CPU should leave to it
    int gpu;              // its number, or -1 for the CPU
    Precision precision;  // what it computes in, which is FP32 where it lacks what was asked
    int64_t memory_bytes; // what it has for tensors

    void (*close)(Backend *backend);

    // Makes reduce ops sum over these ranks, which all call it together and outlive the backend. It comes
    // before any `prepare`, and may lower `memory_bytes`.
    bool (*join)(Backend *backend, struct Ranks *ranks);

    // Zeroed device memory, or NULL with the error set.
    void *(*allocate)(Backend *backend, int64_t bytes);
    void (*release)(Backend *backend, void *memory, int64_t bytes);
    bool (*write)(Backend *backend, void *device, const void *host, int64_t bytes);
    bool (*read)(Backend *backend, void *host, const void *device, int64_t bytes);

    // Chooses the algorithm for `call->op` by its shapes, never by timing. An op that the backend lacks
    // fails here. `discard` is also called after a `prepare` that failed.
    bool (*prepare)(Backend *backend, Call *call);
    void (*discard)(Backend *backend, Call *call);
    bool (*run)(Backend *backend, CallList *list, const Memory *memory);
    void (*forget)(Backend *backend, CallList *list); // frees its recording; may be NULL

    // The share of the last moment in which the device was busy, or NaN. May be NULL.
    double (*utilization)(Backend *backend);

    // The feed's sizes are given; the backend allocates the buffers. A filled buffer is uploaded, its passes
    // are selected one by one to become STORAGE_BATCH, and it is recycled before it is filled again.
    // A device that works from host memory leaves `feed_upload` and `feed_recycle` NULL.
    bool (*feed_open)(Backend *backend, Feed *feed);
    void (*feed_close)(Backend *backend, Feed *feed);
    bool (*feed_upload)(Backend *backend, Feed *feed, int slot, int64_t bytes);
    void *(*feed_select)(Backend *backend, Feed *feed, int slot, int pass);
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
