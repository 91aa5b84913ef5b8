#include "kernels/cpu/parts.h"

#include <sched.h>
#include <string.h>

#include "kernels/cpu/kernel.h"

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

bool parts_run_one(PartBoard *board, int thread) {
    int left = board->unclaimed;
    while (left > 0 && !atomic_compare_exchange_weak(&board->unclaimed, &left, left - 1))
        continue;
    if (left == 0)
        return false;
    if (!run_part(board, board->job->count - left, thread) && !atomic_flag_test_and_set(&board->has_failed))
        board->failure = *error_last();
    board->done++;
    return true;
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

// Another thread may have taken the last.
static void run_any_part(const void *context, int64_t index, int thread) {
    (void)index;
    parts_run_one(*(PartBoard *const *)context, thread);
}

bool parts_run(PartBoard *board, const PartList *parts, const Memory *memory, int threads) {
    board->job = parts;
    board->memory = memory;
    board->done = 0;
    board->unclaimed = parts->count;
    parallel_for(threads, parts->count, run_any_part, &board);
    while (board->done < parts->count)
        sched_yield();
    if (board->failure.kind)
        return *error_last() = board->failure, false;
    add_up(board, threads);
    return true;
}
