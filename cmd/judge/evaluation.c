#include "cmd/judge/evaluation.h"

#include "core/base/clock.h"
#include "core/base/file_watch.h"
#include "core/engine/fitting.h"
#include "core/report/bar.h"
#include "core/store/folds.h"
#include "core/train/plan.h"

LoaderJob evaluation_loading(const Evaluation *evaluation, const Split *split) {
    const Settings *settings = evaluation->settings;
    const Engine *engine = evaluation->engine;
    const int64_t samples =
        min64(settings->micro_batch ? settings->micro_batch : model_modest_pass(&engine->network.model),
              engine->review ? MOST_REVIEWED : INT32_MAX);
    LoaderJob loading = evaluation_job(split, (int)min64(samples, settings->batch_size), NULL);
    evaluation_follow_streams(&loading, settings->batch_size);
    return loading;
}

static bool run_steps(const Evaluation *evaluation, LoaderJob *loading) {
    Engine *engine = evaluation->engine;
    const int64_t steps = loading->steps.end = batching_steps(&loading->batching);
    if (engine->review)
        review_begin(engine->review, loading->split);
    Loader *loader = loader_start(engine->backend, loading);
    bool ok = loader != NULL;
    double drawn = clock_seconds();
    for (int64_t step = 0; ok && step < steps; step++) {
        ok = (!evaluation->stop || !*evaluation->stop || fail("a signal stopped the evaluation")) &&
             engine_step(engine, loader, step);
        if (clock_seconds() - drawn >= 0.1) {
            bar_draw("evaluating", (double)(step + 1) / (double)steps, "");
            drawn = clock_seconds();
        }
    }
    loader_stop(loader);
    return ok && file_watch_check();
}

// `fold` is -1 for the whole checkpoint.
static bool evaluate(const Evaluation *evaluation, const Split *split, int fold) {
    Engine *engine = evaluation->engine;
    LoaderJob loading = evaluation_loading(evaluation, split);
    engine_release_arena(engine);
    if (!(evaluation->settings->micro_batch ? plan_passes(engine, &loading, NULL)
                                            : fit_passes(engine, &loading, NULL, 0)) ||
        !engine_allocate(engine))
        return false;
    return (fold < 0 ? checkpoint_load(engine, evaluation->checkpoint)
                     : weights_load(engine, checkpoint_file(evaluation->checkpoint, fold), NULL)) &&
           run_steps(evaluation, &loading);
}

bool evaluate_split(const Evaluation *evaluation, const Split *split) {
    return evaluate(evaluation, split, -1);
}

bool evaluate_out_of_fold(const Evaluation *evaluation, Data *data) {
    for (int fold = 0; fold < evaluation->checkpoint->folds; fold++) {
        const Split *held_out = data_fold(data, fold);
        if (!held_out || !evaluate(evaluation, held_out, fold))
            return false;
    }
    return true;
}
