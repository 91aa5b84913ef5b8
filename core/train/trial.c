#include "core/train/trial.h"

#include "core/base/clock.h"

enum { WARM_STEPS = 3, MOST_STEPS = 1024 }; // the first steps load kernels and record graphs
static const double enough_seconds = 0.03;

static bool time_steps(Engine *engine, Loader *loader, Range steps, double *seconds) {
    Metrics unused;
    double start = clock_seconds();
    for (int64_t step = steps.begin; step < steps.end; step++)
        if (!engine_step(engine, loader, step))
            return false;
    bool ok = engine_take_metrics(engine, &unused);
    *seconds = clock_seconds() - start;
    return ok;
}

bool trial_step_seconds(const Engine *like, Backend *backend, const LoaderJob *job, double *seconds) {
    Engine engine = {like->settings, like->dataset, .backend = backend};
    LoaderJob endless = *job;
    endless.steps = (Range){0, INT64_MAX};
    if (endless.batching.samples > endless.batching.batch_size) // one size of batch is enough to compile
        endless.batching.samples -= endless.batching.samples % endless.batching.batch_size;
    bool ready = engine_build(&engine) && engine_plan(&engine, &endless) && engine_allocate(&engine);
    Loader *loader = ready ? loader_start(backend, &endless) : NULL;
    Range steps = {0, WARM_STEPS};
    bool ok = loader && time_steps(&engine, loader, steps, seconds);
    for (int64_t count = 2; ok && count <= MOST_STEPS && (count == 2 || *seconds < enough_seconds);
         count *= 2) {
        steps = (Range){steps.end, steps.end + count};
        ok = time_steps(&engine, loader, steps, seconds);
    }
    *seconds /= (double)(steps.end - steps.begin);
    loader_stop(loader);
    engine_free(&engine);
    return ok;
}
