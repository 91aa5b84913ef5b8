#include "kernels/cpu/parts.h"

#include <stdatomic.h>
#include <string.h>

#include "kernels/cpu/kernel.h"

typedef struct {
    const PartList *job;
    const Memory *memory;
    atomic_flag has_failed;
    Error failure; // the first
} PartBoard;

// The first part needs no copies: it writes where the whole pass would.
static char *copies_of(const PartBoard *board, int part) {
    return (char *)board->memory->base[STORAGE_PARTS] + (part - 1) * part_bytes(board->job);
}

static bool run_part(const PartBoard *board, int index, int thread) {
    const PartList *job = board->job;
    const PassPart *part = &job->parts[index];
    Memory memory = *board->memory;
    StepValues step = *(const StepValues *)memory.base[STORAGE_BATCH];
    step.first_sample += part->first_sample;
    memory.base[STORAGE_ARENA] = (char *)memory.base[STORAGE_ARENA] + thread * job->arena_bytes;
    if (index > 0) {
        memory.base[STORAGE_METRICS] = memset(copies_of(board, index), 0, (size_t)job->sum_bytes);
        memory.base[STORAGE_GRADIENTS] = copies_of(board, index) + job->sum_bytes;
    }
    for (const Call *call = part->list->calls; call < part->list->calls + part->list->count; call++) {
        const CpuCall *own = call->kernel;
        Operands data = call_operands(call, 0, &memory);
        data.step = &step;
        if (!own->run(own, &data))
            return false;
    }
    return true;
}

static void run_or_note_failure(const void *context, int64_t index, int thread) {
    PartBoard *board = *(PartBoard *const *)context;
    if (!run_part(board, (int)index, thread) && !atomic_flag_test_and_set(&board->has_failed))
        board->failure = *error_last();
}

static Chunks gradient_chunks(const PartList *job) {
    return chunks_of(job->gradient_bytes / (int64_t)sizeof(float), 1);
}

static void add_gradients(const void *context, int64_t index, int thread) {
    (void)thread;
    const PartBoard *board = context;
    const Range range = chunk_range(gradient_chunks(board->job), index);
    float *restrict sums = board->memory->base[STORAGE_GRADIENTS];
    for (int part = 1; part < board->job->count; part++) {
        const float *restrict own = (const void *)(copies_of(board, part) + board->job->sum_bytes);
#pragma omp simd
        for (int64_t i = range.begin; i < range.end; i++)
            sums[i] += own[i];
    }
}

// In the order of the parts, so that it does not matter which thread ran which.
static void add_up(const PartBoard *board, int threads) {
    const PartList *job = board->job;
    const Chunks chunks = gradient_chunks(job);
    double *sums = board->memory->base[STORAGE_METRICS];
    for (int part = 1; part < job->count; part++)
        for (int i = 0; i < job->sum_count; i++)
            sums[i] += ((const double *)(const void *)copies_of(board, part))[i];
    parallel_for(threads_for_values(threads, chunks.count * job->count), chunks.tasks, add_gradients, board);
}

bool parts_run(const PartList *parts, const Memory *memory, int threads) {
    PartBoard *board = &(PartBoard){parts, memory, ATOMIC_FLAG_INIT};
    parallel_for(threads, parts->count, run_or_note_failure, &board);
    if (board->failure.kind)
        return *error_last() = board->failure, false;
    add_up(board, threads);
    return true;
}
