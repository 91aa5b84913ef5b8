// What a device must offer. A backend knows ops and memory; it knows nothing of configs, layers or
// gradients. Work is queued in order, and only `read` waits for it.
#pragma once

#include "core/ops/op.h"

enum { MOST_FUSED_OPS = 64, MOST_CANDIDATES = 32 }; // in one call, and from one op on

// One op, or a few in a row, made ready for a device.
typedef struct Call {
    const Op *op;
    int op_count;
    int candidate;            // from the Probe, or 0 for the plain kernel, which takes one op
    const char *algorithm;    // for people
    int64_t workspace_bytes;  // scratch memory that the call needs while it runs
    int64_t workspace_offset; // in the arena, from the memory plan
    void *kernel;             // the backend's own
    bool is_of_part;          // it has one thread, and other threads may run other calls meanwhile
    bool borrows_kernel;      // from an earlier call, which this one repeats
    bool is_prologue;         // it may finish inside the next call, so the memory plan takes them as one

    // Where the list is branched, each branch runs its calls in order, and these are the only links.
    bool aside;                   // on the side branch
    bool is_awaited;              // by a call of the other branch
    const struct Call *waits_for; // on the other branch; may be NULL
} Call;

static inline OpSpan call_span(const Call *call) {
    OpSpan span = {call->op, call->op_count};
    return span;
}

// Calls whose result is that of running them one after the other.
typedef struct {
    Call *calls;
    int count;
    void *recording; // the backend's own, if it can replay them as one launch
    bool branched;   // the calls that are `aside` may run beside the rest
    bool tuned;      // the backend may launch many runs of it at once
    bool on_trial;   // it runs on made-up data and on one rank alone, so sums over ranks are left out
} CallList;

// The start of each storage, in device memory.
typedef struct {
    void *base[STORAGE_COUNT];
} Memory;

// The calls for some samples of a training pass, up to their gradients.
typedef struct {
    const CallList *list;
    int first_sample; // within the pass
} PassPart;

typedef struct {
    PassPart *parts;
    int count, sum_count;              // the second counts the doubles that start STORAGE_METRICS
    int64_t arena_bytes;               // that each thread has of STORAGE_ARENA
    int64_t sum_bytes, gradient_bytes; // that each part has of STORAGE_PARTS, in this order
} PartList;

static inline int64_t part_bytes(const PartList *list) {
    return list->sum_bytes + list->gradient_bytes;
}

// Two host buffers: the loader fills one while the device works from the other.
typedef struct {
    void *host[2];
    int64_t bytes, pass_bytes; // of each buffer, and of each pass in it
    void *device_side;         // the backend's own
} Feed;

// A device that the feed is copied to also has room for this many passes at fixed addresses, or as many as
// fit in a buffer.
enum { PASSES_IN_HAND = 16 };

static inline int64_t feed_bytes_in_hand(int64_t buffer_bytes, int64_t pass_bytes) {
    return min64(buffer_bytes, PASSES_IN_HAND * pass_bytes);
}

// Parameters, optimizer state and statistics are always F32. TF32 rounds the inputs of products; BF16 and
// FP16 also store a GPU's activations in 16 bits. Only settings can be AUTO.
typedef enum { PRECISION_FP32, PRECISION_TF32, PRECISION_BF16, PRECISION_FP16, PRECISION_AUTO } Precision;

static const char *const precision_names[] = {"fp32", "tf32", "bf16", "fp16", "auto", NULL};

// How a CPU's cores are shared between loading and computing.
typedef enum {
    LOADING_LIGHT,     // it is little work, so its thread runs beside as many others as there are cores
    LOADING_OWN_CORE,  // one thread fewer computes
    LOADING_ON_DEMAND, // all threads load a pass, and then compute it
} LoadingMode;

struct Ranks;

typedef struct Backend Backend;

// Another way to run some ops, which is used only once it has passed its trial on the device.
typedef struct {
    int id, op_count;
    char name[48];       // the same in every run, and unlike that of any other candidate for these ops
    bool is_alternative; // another of a library's algorithms behind the same code of ours
} Candidate;

// Between a tensor and its expected values.
typedef struct {
    uint64_t digest;      // of the tensor's bits
    uint64_t differences; // how many values are not the expected ones
    float error, largest; // the worst of those, and the largest expected value; a NaN counts as infinite
} Comparison;

// What tuning needs of a device. The tensors are worked on where they lie, since they can be gigabytes.
typedef struct {
    // Lists candidates for the ops from `all.ops[first]` on, and returns how many.
    int (*candidates)(Backend *backend, OpSpan all, int first, Candidate found[MOST_CANDIDATES]);

    // Uniform noise. Value `i` depends only on `first + i`, the interval and the type's rounding.
    bool (*fill)(Backend *backend, void *values, const Tensor *tensor, Interval domain, int64_t first);
    bool (*poison)(Backend *backend, void *memory, int64_t bytes); // with NaNs of every type
    bool (*copy)(Backend *backend, void *to, const void *from, int64_t bytes);
    bool (*compare)(Backend *backend, const void *values, const void *expected, const Tensor *tensor,
                    Comparison *result);

    // The device's own time for one run of a list that has run before.
    bool (*time)(Backend *backend, const CallList *list, const Memory *memory, double *seconds);
} Probe;

struct Backend {
    char name[16];         // as in the config: cpu, cuda:0
    char description[160]; // for people
    char identity[32];     // tells a GPU from the others of its machine, however each process numbers them
    int threads;
    LoadingMode loading;   // set before `prepare`
    bool has_spare_adders; // a CPU's, beside its multipliers; it may be changed before the first `prepare`
    int gpu;               // its number, or -1 for the CPU
    Precision precision;   // what it computes in; it may be changed before the first `prepare`
    int64_t memory_bytes;  // what it has for tensors

    // For each precision: whether it has it, and whether that is faster than FP32.
    bool offers[PRECISION_AUTO], accelerates[PRECISION_AUTO];

    const Probe *probe; // NULL where there is nothing to tune
    char platform[256]; // with a probe: all that decides which candidates are right and fast

    void (*close)(Backend *backend);

    // Makes exchange ops reach these ranks, which all call it together and outlive the backend. It comes
    // before any `prepare`, and may lower `memory_bytes`.
    bool (*join)(Backend *backend, struct Ranks *ranks);

    // Zeroed device memory, or NULL with the error set.
    void *(*allocate)(Backend *backend, int64_t bytes);
    void (*release)(Backend *backend, void *memory, int64_t bytes);
    bool (*write)(Backend *backend, void *device, const void *host, int64_t bytes);
    bool (*read)(Backend *backend, void *host, const void *device, int64_t bytes);

    // Fills STORAGE_HALF_PARAMETERS from F32 parameters. Only a device with 16-bit precisions has it.
    bool (*round_weights)(Backend *backend, void *halves, const void *parameters, int64_t count);

    // Plans the call's candidate, or a plain kernel that the shapes decide. An op that the backend lacks
    // fails here. `discard` is also called after a `prepare` that failed.
    bool (*prepare)(Backend *backend, Call *call);
    void (*discard)(Backend *backend, Call *call);
    bool (*run)(Backend *backend, CallList *list, const Memory *memory);
    void (*forget)(Backend *backend, CallList *list); // frees its recording; may be NULL

    // Whether the op's kernel can apply the maps of deferred norms. NULL on a GPU.
    bool (*applies_maps)(const Backend *backend, const Op *op);

    // Whether a prepared call can finish inside the one after it, which reads its result. NULL on a GPU.
    bool (*can_be_prologue)(const Call *call);

    // Runs parts side by side, and leaves the sums and gradients of them all. NULL on a GPU.
    bool (*run_parts)(Backend *backend, const PartList *parts, const Memory *memory);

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

static inline void calls_forget(Backend *backend, CallList *list) {
    if (list->recording)
        backend->forget(backend, list);
}

static inline DType activation_dtype(const Backend *backend) {
    return backend->gpu < 0                       ? DTYPE_F32
           : backend->precision == PRECISION_BF16 ? DTYPE_BF16
           : backend->precision == PRECISION_FP16 ? DTYPE_F16
                                                  : DTYPE_F32;
}

// Whether the precision changes only the ops that have products.
static inline bool rounds_only_products(const Backend *backend) {
    return backend->precision != PRECISION_FP32 && activation_dtype(backend) == DTYPE_F32;
}

static inline void *memory_address(const Memory *memory, const Tensor *tensor) {
    return tensor ? (char *)memory->base[tensor->storage] + tensor->offset : NULL;
}

// Of the call's op number `index`.
static inline Operands call_operands(const Call *call, int index, const Memory *memory) {
    Operands data;
    for (int i = 0; i < OP_INPUTS; i++)
        data.in[i] = memory_address(memory, call->op[index].in[i]);
    for (int i = 0; i < OP_OUTPUTS; i++)
        data.out[i] = memory_address(memory, call->op[index].out[i]);
    data.workspace = (char *)memory->base[STORAGE_ARENA] + call->workspace_offset;
    data.step = (const StepValues *)memory->base[STORAGE_BATCH];
    return data;
}
