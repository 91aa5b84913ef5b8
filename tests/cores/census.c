// Counts what would keep many cores busy, on a machine that lacks them. The linker puts it in front of
// parallel_for: each loop's pieces run one by one and are timed, and each goes to the core that would be free
// first. At exit it prints a line for each kind of piece, for scripts/count_cores.py.
#include <omp.h>
#include <stdio.h>

#include "core/base/clock.h"
#include "core/engine/engine.h"
#include "kernels/cpu/onednn.h"

enum { MOST_KINDS = 256, MOST_CORES = 1024 };

typedef struct {
    Task *task; // NULL for a product of oneDNN's, which is taken to fill every core
    int64_t loops, pieces;
    double work, span; // the seconds of all its pieces, and those until each loop's last would end
} Kind;

static Kind kinds[MOST_KINDS];
static int kind_count, cores;
static int64_t steps;
static double step_seconds;
static bool is_counting;

static void count_loop(Task *task, int64_t pieces, double work, double span) {
    Kind *kind = kinds;
    while (kind < kinds + kind_count && kind->task != task)
        kind++;
    if (!is_counting || kind == kinds + MOST_KINDS)
        return;
    kind_count += kind == kinds + kind_count;
    *kind = (Kind){task, kind->loops + 1, kind->pieces + pieces, kind->work + work, kind->span + span};
}

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker's names
__typeof__(parallel_for) __wrap_parallel_for;
__typeof__(onednn_multiply) __wrap_onednn_multiply, __real_onednn_multiply;
__typeof__(engine_step) __wrap_engine_step, __real_engine_step;

// A lone piece may have loops of its own. Otherwise a loop within a piece is part of that piece.
void __wrap_parallel_for(int threads, int64_t count, Task *task, const void *context) {
    if (count == 1) {
        task(context, 0, 0);
        return;
    }
    const bool was_counting = is_counting;
    double ends[MOST_CORES] = {0}, work = 0, span = 0;
    is_counting = false;
    for (int64_t index = 0; index < count; index++) {
        int first_free = 0;
        for (int core = 1; core < min64(threads, MOST_CORES); core++)
            first_free = ends[core] < ends[first_free] ? core : first_free;
        const double start = clock_seconds();
        task(context, index, first_free);
        const double seconds = clock_seconds() - start;
        work += seconds;
        span = fmax(span, ends[first_free] += seconds);
    }
    is_counting = was_counting;
    count_loop(task, count, work, span);
}

bool __wrap_onednn_multiply(int64_t rows, int64_t columns, int64_t depth, Matrix a, Matrix b, float *c,
                            bool accumulate) {
    omp_set_num_threads(1);
    const double start = clock_seconds();
    const bool ok = __real_onednn_multiply(rows, columns, depth, a, b, c, accumulate);
    const double seconds = clock_seconds() - start;
    count_loop(NULL, cores, seconds, seconds / max64(cores, 1));
    return ok;
}

// The first step touches memory for the first time.
bool __wrap_engine_step(Engine *engine, Loader *loader, int64_t step) {
    const double start = clock_seconds();
    cores = engine->backend->threads;
    is_counting = step > 0 && loader_job(loader)->schedule;
    const bool ok = __real_engine_step(engine, loader, step);
    steps += is_counting;
    step_seconds += is_counting ? clock_seconds() - start : 0;
    is_counting = false;
    return ok;
}

extern const char __executable_start[];

__attribute__((destructor)) static void print_census(void) {
    for (const Kind *kind = kinds; kind < kinds + kind_count; kind++)
        printf("{\"event\": \"loop\", \"address\": %ld, \"loops\": %g, \"pieces\": %g, \"work\": %g, "
               "\"span\": %g}\n",
               kind->task ? (long)((uintptr_t)kind->task - (uintptr_t)__executable_start) : 0,
               (double)kind->loops / (double)steps, (double)kind->pieces / (double)kind->loops,
               kind->work / (double)steps, kind->span / (double)steps);
    printf("{\"event\": \"census\", \"seconds\": %g}\n", step_seconds / (double)max64(steps, 1));
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
