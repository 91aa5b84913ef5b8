// What the backend asks of a kernel, and the threading that kernels share.
#pragma once

#include "core/base/pool.h"
#include "core/ops/op.h"
#include "kernels/cpu/loops.h"

// A task that streams through memory takes about this many values.
enum { TASK_VALUES = 16384 };

// Cuts `count` items into tasks.
typedef struct {
    int64_t count, per_task, tasks;
} Chunks;

static inline Chunks chunks_by(int64_t count, int64_t per_task) {
    return (Chunks){count, per_task, divide_up(count, per_task)};
}

static inline Chunks chunks_of(int64_t count, int64_t values_per_item) {
    return chunks_by(count, max64(1, TASK_VALUES / values_per_item));
}

static inline Range chunk_range(Chunks chunks, int64_t index) {
    return (Range){index * chunks.per_task, min64(chunks.count, (index + 1) * chunks.per_task)};
}

typedef struct CpuCall CpuCall;
typedef struct Prologue Prologue;

// How a kernel makes its result in pieces, so that it can be a prologue (see prologue.h).
typedef struct {
    void (*make)(const CpuCall *call, const Operands *data, Range pieces); // on this thread
    // Runs once before any piece, with all threads, as for a norm's statistics. May be NULL.
    void (*begin)(const CpuCall *call, const Operands *data);
    Chunks pieces;     // of the values of out[0]
    int64_t states_at; // in the workspace: a byte for each piece
} Piecework;

struct CpuCall {
    const Op *op;
    int threads;         // the backend's; a kernel lowers it for small work
    bool in_bf16;        // products may round their operands
    bool may_pair;       // products may be paired, where simd/paired.h allows it
    Pool pool;           // lasts as long as the call
    struct Ranks *ranks; // may be NULL

    // Set by the kernel.
    bool (*run)(const CpuCall *call, const Operands *data);
    bool (*run_with_prologue)(const CpuCall *call, const Operands *data, const Prologue *prologue); // or NULL
    Piecework piecework; // zeros where it cannot be a prologue
    const void *plan;
    const char *algorithm;
    int64_t workspace_bytes;
    struct OneDnnConv *library_objects; // destroyed with the call
};

typedef struct {
    const OpType *op;
    bool (*run)(const CpuCall *call, const Operands *data);
    bool (*prepare)(CpuCall *call);     // may be NULL, and may choose another `run`
    bool (*applies_maps)(const Op *op); // of deferred norms; NULL where it never does
} CpuKernel;

// The context of most tasks.
typedef struct {
    const CpuCall *call;
    const Operands *data;
} Work;

// `thread` is below the `threads` of the loop, and picks scratch memory. A result must not depend on it:
// tasks are dealt to whichever thread is free, and sums go through a partial result for each task.
typedef void Task(const void *context, int64_t index, int thread);

void parallel_for(int threads, int64_t count, Task *task, const void *context);

// Waking a thread costs microseconds, and so does moving the data to its cache.
static inline int threads_for_values(int threads, int64_t values) {
    return (int)clamp64(values / ((int64_t)4 * TASK_VALUES), 1, threads);
}

static inline int threads_for_flops(int threads, double flops) {
    return (int)clamp64((int64_t)(flops / 3e6), 1, threads);
}

// Whether `tasks` equal tasks keep `threads` threads at least 85% busy.
static inline bool deals_evenly(int64_t tasks, int threads) {
    return tasks * 100 >= round_up(tasks, threads) * 85;
}

// Reserves floats in the call's workspace, and returns their offset in floats.
static inline int64_t workspace_reserve(CpuCall *call, int64_t floats) {
    int64_t offset = call->workspace_bytes / (int64_t)sizeof(float);
    call->workspace_bytes += round_up(floats * (int64_t)sizeof(float), CACHE_LINE);
    return offset;
}
