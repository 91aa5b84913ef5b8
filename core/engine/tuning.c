#include "core/engine/tuning.h"

#include "core/base/clock.h"
#include "core/base/notice.h"
#include "core/engine/fitting.h"

typedef struct {
    Engine *engine;
    LoaderJob *first, *second;
} Jobs;

static bool plan(Jobs jobs) {
    return plan_passes(jobs.engine, jobs.first, jobs.second);
}

// In a full batch and in the last one.
static bool has_shares_of_rank_before(const LoaderJob *job, int rank) {
    bool same = true;
    for (int last = 0; job && last < 2; last++) {
        const Batching *batching = &job->batching;
        const int samples = batching_samples(batching, last ? batching_steps(batching) - 1 : 0);
        const Range own = batching_share(batching, samples, rank),
                    before = batching_share(batching, samples, rank - 1);
        same &= own.end - own.begin == before.end - before.begin;
    }
    return same;
}

static bool plan_for_other_ranks(Jobs jobs) {
    for (int rank = 1; rank < ranks_count(jobs.engine->ranks); rank++) {
        if (has_shares_of_rank_before(jobs.first, rank) && has_shares_of_rank_before(jobs.second, rank))
            continue;
        LoaderJob first = *jobs.first, second = jobs.second ? *jobs.second : first;
        first.batching.rank = second.batching.rank = rank;
        if (!plan_passes(jobs.engine, &first, jobs.second ? &second : NULL))
            return false;
    }
    return true;
}

// A run that had no verdicts, because the tuned plan did not fit, goes on without.
static bool follow_earlier(Tuner *tuner, const char *earlier) {
    int count = 0;
    if (!verdicts_pin(&tuner->verdicts, earlier, &count)) {
        error_prepend("the checkpoint's record of its tuning is malformed: ");
        return false;
    }
    if (count < 0)
        note("the run was tuned for another GPU or other libraries, so its last digits will differ from an "
             "unbroken run's");
    if (count == 0) {
        tuner->holds_contests = false;
        verdicts_forget(&tuner->verdicts);
    }
    return true;
}

static bool lead(Jobs jobs, const char *earlier) {
    Engine *engine = jobs.engine;
    Tuner *tuner = &engine->tuner;
    const double start = clock_seconds();
    tuner->holds_contests = true;
    bool ok = (!earlier || follow_earlier(tuner, earlier)) && plan_for_other_ranks(jobs) && plan(jobs);
    const bool has_news = tuner->verdicts.has_news && tuner->verdicts.cache;
    verdicts_save(&tuner->verdicts);
    tuner->holds_contests = false;
    if (ok && has_news)
        note("tuning for this GPU took %s, which later runs will not; 'trainer check --profile' shows its "
             "choices",
             format_duration(clock_seconds() - start).text);
    engine->verdicts = ok ? verdicts_write(&tuner->verdicts, &engine->pool) : NULL;
    return engine->verdicts != NULL;
}

// A rank with another kind of GPU has no verdicts that hold for it, and so keeps the plain kernels.
static bool follow_leader(Jobs jobs) {
    Engine *engine = jobs.engine;
    const bool leads = ranks_leads(engine->ranks);
    if (ranks_count(engine->ranks) == 1 || !engine->ranks->transport)
        return true;
    const char *text = ranks_broadcast_text(engine->ranks, &engine->pool, leads ? engine->verdicts : "");
    return text &&
           ranks_agree(engine->ranks,
                       leads || (verdicts_pin(&engine->tuner.verdicts, text, &(int){0}) && plan(jobs)));
}

// Giving up the branches changes no bit, so each rank decides that for itself.
static bool make_fit(Jobs jobs) {
    Engine *engine = jobs.engine;
    engine->tuner.may_branch = engine_fits(engine);
    if (!ranks_agree(engine->ranks, engine->tuner.may_branch || plan(jobs)))
        return false;
    int64_t all_fit = engine_fits(engine);
    if (!ranks_minimum(engine->ranks, &all_fit))
        return false;
    if (all_fit)
        return true;
    note("the tuned kernels need more memory than there is, so the plain ones are used; a lower micro_batch "
         "makes room");
    verdicts_forget(&engine->tuner.verdicts);
    engine->is_tuned = false;
    engine->verdicts = verdicts_write(&engine->tuner.verdicts, &engine->pool);
    return ranks_agree(engine->ranks, engine->verdicts && plan(jobs));
}

bool engine_tune(Engine *engine, LoaderJob *first, LoaderJob *second, const char *earlier) {
    if (!engine->tunes || !engine->backend->probe)
        return true;
    const Jobs jobs = {engine, first, second};
    const bool leads = ranks_leads(engine->ranks);
    engine->is_tuned = true;
    bool ok = tuner_open(&engine->tuner, engine->backend, leads ? engine->tuning_folder : NULL) &&
              (!leads || lead(jobs, earlier));
    return ranks_agree(engine->ranks, ok) && follow_leader(jobs) && make_fit(jobs);
}
