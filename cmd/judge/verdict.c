#include "cmd/judge/verdict.h"

#include "cmd/judge/mistakes.h"
#include "core/report/diagnostics.h"
#include "core/store/folds.h"

bool verdict_reach(Verdict *verdict, Job *job, const char *path, const atomic_int *stop) {
    enum { SHOWN = 12 };
    const Blueprint blueprint = job_blueprint(job);
    const Field *first = schema_target(blueprint.schema, 0);
    const bool shows_pairs = field_has_places(first) || field_has_boxes(first);
    *verdict = (Verdict){.engine = {.backend = job->engine.backend,
                                    .review = &verdict->review,
                                    .memory_limit = job->settings.memory_limit},
                         .review = {.wanted = shows_pairs ? SHOWN / 2 : SHOWN, .keeps_masks = true}};
    const Evaluation evaluation = {&verdict->engine, &job->settings, &verdict->checkpoint, stop};
    engine_release_all(&job->engine);
    if (!checkpoint_open_model(job->data.pool, &verdict->checkpoint, path) ||
        !engine_build(&verdict->engine, &blueprint))
        return false;
    const bool ok = verdict->checkpoint.folds ? evaluate_out_of_fold(&evaluation, &job->data)
                                              : evaluate_split(&evaluation, &job->data.dataset.val);
    review_sort(&verdict->review);
    return ok && engine_take_totals(&verdict->engine, &verdict->totals);
}

bool verdict_write(FILE *out, const Verdict *verdict, const char *caption) {
    const Network *network = &verdict->engine.network;
    diagnostics_write(out, &network->heads, &verdict->totals, caption);
    return mistakes_write(out, &verdict->review, network, caption);
}

void verdict_close(Verdict *verdict) {
    review_free(&verdict->review);
    checkpoint_close(&verdict->checkpoint);
    engine_free(&verdict->engine);
}
