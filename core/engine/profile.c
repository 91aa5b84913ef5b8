#include "core/engine/profile.h"

#include <stdlib.h>

#include "core/base/clock.h"
#include "core/ops/dense.h"

enum { WARM_ROUNDS = 2, FEWEST_ROUNDS = 3, MOST_ROUNDS = 101 };
static const double enough_seconds = 2;

// Reading a value is how one waits for a device.
static bool time_list(Backend *backend, CallList *list, const Memory *memory, double *seconds) {
    double start = clock_seconds();
    bool ok = backend->run(backend, list, memory) &&
              backend->read(backend, &(char){0}, memory->base[STORAGE_ARENA], 1);
    *seconds = clock_seconds() - start;
    return ok;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The calls run in their real order, so each finds the cache as it would in training.
static bool time_calls(const Program *program, const Memory *memory, double *medians) {
    Backend *backend = program->backend;
    int count = program->list.count, rounds = -WARM_ROUNDS;
    Pool pool = {0};
    CallList *singles = POOL_NEW(&pool, CallList, count);
    double(*times)[MOST_ROUNDS] = pool_alloc(&pool, (size_t)count, sizeof *times);
    const double start = clock_seconds();
    bool ok = singles && times;
    for (; ok && rounds < MOST_ROUNDS && (rounds < FEWEST_ROUNDS || clock_seconds() - start < enough_seconds);
         rounds++)
        for (int i = 0; ok && i < count; i++) {
            singles[i] = (CallList){&program->list.calls[i], 1, singles[i].recording};
            ok = time_list(backend, &singles[i], memory, &times[i][max64(rounds, 0)]);
        }
    for (int i = 0; ok && i < count; i++) {
        qsort(times[i], (size_t)rounds, sizeof(double), ascending);
        medians[i] = times[i][rounds / 2];
    }
    for (int i = 0; singles && i < count; i++)
        calls_forget(backend, &singles[i]);
    pool_free(&pool);
    return ok;
}

// A GPU's kernels are too short for the host's clock.
static bool time_calls_on_device(const Program *program, const Memory *memory, double *seconds) {
    Backend *backend = program->backend;
    bool ok = true;
    for (int i = 0; ok && i < program->list.count; i++) {
        CallList single = {&program->list.calls[i], 1, .on_trial = true};
        ok = backend->run(backend, &single, memory) &&
             backend->probe->time(backend, &single, memory, &seconds[i]);
        calls_forget(backend, &single);
    }
    return ok;
}

// Padding is skipped, so blank sequences must be as long as the pass.
static bool write_lengths(Backend *backend, PassKind kind, char *lengths) {
    bool ok = true;
    for (int i = 0; ok && kind.time && i < kind.samples; i++)
        ok = backend->write(backend, lengths + i * sizeof(int32_t), &(int32_t){kind.time}, sizeof(int32_t));
    return ok;
}

bool profile_pass(Engine *engine, const LoaderJob *job, Pass *pass, double *seconds) {
    Backend *backend = engine->backend;
    StepValues values = {0};
    for (int i = 0; i < MOST_OUTPUTS; i++)
        values.loss_weights[i] = 1 / (float)pass->kind.samples;
    schedule_step(job->schedule, 0, &values);
    Memory memory = engine->memory;
    void *batch = memory.base[STORAGE_BATCH] = backend->allocate(backend, loader_layout(job).bytes);
    bool ok = batch && backend->write(backend, batch, &values, sizeof values) &&
              write_lengths(backend, pass->kind, (char *)batch + loader_layout(job).lengths) &&
              (backend->probe ? time_calls_on_device : time_calls)(&pass->program, &memory, seconds);
    if (batch)
        backend->release(backend, batch, loader_layout(job).bytes);
    return ok;
}

// The best time for a product of two square matrices.
static bool time_product(Backend *backend, int side, double *best) {
    int64_t bytes = (int64_t)side * side * (int64_t)sizeof(float);
    Pool pool = {0};
    Graph graph = {&pool};
    Program program = {0};
    Op op = {&dense_op, .layer = "peak",
             .in = {graph_tensor(&graph, (Tensor){DIMS(side, side), activation_dtype(backend),
                                                  .storage = STORAGE_BATCH}),
                    graph_tensor(&graph, (Tensor){DIMS(side, side), .storage = STORAGE_PARAMETERS})}};
    bool ok = op.in[LINEAR_X] && op.in[LINEAR_WEIGHT] && graph_add(&graph, op) &&
              program_compile(&program, &graph, backend);
    char *block = ok ? backend->allocate(backend, 2 * bytes + program.arena_bytes) : NULL;
    double seconds = *best = INFINITY;
    ok = block != NULL;
    for (int round = 0; ok && round < 2 * (WARM_ROUNDS + FEWEST_ROUNDS); round++) {
        Memory memory = {{[STORAGE_BATCH] = block,
                          [STORAGE_PARAMETERS] = block + bytes,
                          [STORAGE_HALF_PARAMETERS] = block + bytes,
                          [STORAGE_ARENA] = block + 2 * bytes}};
        ok = time_list(backend, &program.list, &memory, &seconds);
        *best = fmin(*best, seconds);
    }
    if (block)
        backend->release(backend, block, 2 * bytes + program.arena_bytes);
    program_free(&program);
    pool_free(&pool);
    return ok;
}

// GPUs differ too much for one size, so theirs grows until it is long beside a launch.
bool profile_peak(Backend *backend, double *flops_per_second) {
    const double long_seconds = 5e-3;
    const bool on_gpu = backend->gpu >= 0;
    const LoadingMode loading = backend->loading;
    backend->loading = LOADING_LIGHT; // the peak is that of every thread
    double seconds = 0;
    bool ok = true;
    for (int side = on_gpu ? 256 : 1536; ok && side <= (on_gpu ? 4096 : 1536) && seconds < long_seconds;
         side *= 2) {
        ok = time_product(backend, side, &seconds);
        *flops_per_second = 2.0 * side * side * side / seconds;
    }
    backend->loading = loading;
    return ok;
}
