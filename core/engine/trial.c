#include "core/engine/trial.h"

#include "core/engine/fitting.h"
#include "core/engine/tuning.h"

enum { WARM_STEPS = 3 }; // the first steps touch memory, load kernels and record graphs

// Rank 0's clock counts for all.
static bool time_steps(Engine *engine, Loader *loader, Range steps, double *seconds) {
    double start = clock_seconds();
    for (int64_t step = steps.begin; step < steps.end; step++)
        if (!engine_step(engine, loader, step))
            return false;
    bool ok = engine_take_sums(engine, &(Sums){0});
    *seconds = clock_seconds() - start;
    return ok && ranks_broadcast(engine->ranks, seconds, sizeof *seconds);
}

LoaderJob endless_full_batches(const LoaderJob *job) {
    LoaderJob endless = *job;
    endless.steps = (Range){0, INT64_MAX};
    // The short batch may have larger passes.
    endless.batching.least_room = batching_largest_pass(&job->batching);
    if (endless.batching.samples > endless.batching.batch_size)
        endless.batching.samples -= endless.batching.samples % endless.batching.batch_size;
    return endless;
}

// Each round aims at the whole time, so the loader's head start is used up before the one that counts.
bool trial_rate(Engine *engine, const LoaderJob *job, double seconds, double *samples_per_second) {
    LoaderJob endless = endless_full_batches(job);
    Schedule schedule = job->schedule ? *job->schedule : (Schedule){0};
    schedule.frozen_steps = schedule.frozen_steps < job->steps.end ? 0 : INT64_MAX; // as in the end
    endless.schedule = job->schedule ? &schedule : NULL;
    Loader *loader = loader_start(engine->backend, &endless);
    Range steps = {0, 1};
    double taken = 0;
    bool ok = loader && time_steps(engine, loader, steps, &taken);
    if (ok && (engine->backend->gpu >= 0 || taken < seconds / WARM_STEPS))
        ok = time_steps(engine, loader, steps = (Range){1, WARM_STEPS}, &taken);
    for (bool first = true; ok && (first || taken < 0.7 * seconds); first = false) {
        int64_t count = steps.end - steps.begin;
        steps = (Range){steps.end,
                        steps.end + (first ? 2 : (int64_t)ceil((double)count * fmin(seconds / taken, 20)))};
        ok = time_steps(engine, loader, steps, &taken);
    }
    *samples_per_second = (double)(steps.end - steps.begin) * batching_samples(&endless.batching, 0) / taken;
    loader_stop(loader);
    return ok;
}

bool trial_on_device(const Engine *like, Backend *backend, const LoaderJob *job, double *samples_per_second) {
    const double enough_seconds = 0.04;
    Engine engine = {.backend = backend,
                     .memory_limit = like->memory_limit,
                     .recompute = like->recompute,
                     .tunes = like->tunes,
                     .tuning_folder = like->tuning_folder};
    LoaderJob full = endless_full_batches(job); // one size of batch is enough to compile
    full.steps = job->steps;
    full.batching.least_room = 0;
    bool ok = engine_build(&engine, &like->network.blueprint) && fit_passes(&engine, &full, NULL, 0) &&
              fit_recomputation(&engine, &full, NULL) && engine_check_fits(&engine) &&
              engine_tune(&engine, &full, NULL, NULL) && engine_allocate(&engine) &&
              trial_rate(&engine, &full, enough_seconds, samples_per_second);
    engine_free(&engine);
    return ok;
}
