#include "core/train/plan.h"

#include "core/base/machine.h"
#include "core/base/notice.h"
#include "core/engine/fitting.h"
#include "core/engine/tuning.h"
#include "core/train/plan_notes.h"

LoaderJob evaluation_job(const Split *split, int samples, const Ranks *ranks) {
    int batch_size = (int)min64((int64_t)samples * ranks_count(ranks), INT32_MAX);
    return (LoaderJob){.schema = &split->source->schema,
                       .split = split,
                       .batching = {.samples = split->count,
                                    .batch_size = batch_size,
                                    .micro_batch = samples,
                                    .rank = ranks ? ranks->rank : 0,
                                    .ranks = ranks_count(ranks)},
                       .steps = {0, INT64_MAX}};
}

void evaluation_follow_streams(LoaderJob *job, int streams) {
    job->batching.has_streams = job->split->source->is_streamed;
    job->batching.batch_size = job->batching.has_streams ? streams : job->batching.batch_size;
}

static bool training_batching(const Engine *engine, const Settings *settings, const Dataset *dataset,
                              Batching *batching) {
    const Model *model = &engine->network.model;
    const int64_t samples = dataset->inflow ? round_up(dataset->inflow->keep, settings->batch_size)
                                            : dataset->train.count,
                  left_over = samples % settings->batch_size;
    if (model->needs_two_samples && min64(settings->batch_size, samples) == 1)
        return refuse("batch_norm on a vector needs at least 2 samples in a batch, but %s is 1",
                      samples == 1 ? "the number of training samples" : "batch_size");
    if (augmentation_mixes(&dataset->augmentation) && settings->batch_size == 1)
        return refuse("mixup and cutmix mix the samples of a batch, but batch_size is 1");
    if (dataset->drop_last && samples == left_over)
        return refuse("drop_last leaves nothing to train on: batch_size is %d, and there are %s samples",
                      settings->batch_size, format_count(samples).text);
    bool drops_lone = model->has_batch_norm && left_over == 1 && samples > 1 && !dataset->drop_last;
    if (drops_lone)
        note("each epoch leaves out its last sample, which would be alone under batch norm");
    *batching = (Batching){.samples = samples - (drops_lone || dataset->drop_last ? left_over : 0),
                           .batch_size = settings->batch_size,
                           .micro_batch = settings->batch_size,
                           .avoids_lone = model->has_batch_norm,
                           .rank = engine->ranks ? engine->ranks->rank : 0,
                           .ranks = ranks_count(engine->ranks),
                           .has_streams = dataset->has_streams};
    int share = (int)batching_share(batching, settings->batch_size, 0).end,
        sharers = batching_sharers(batching, settings->batch_size);
    batching->micro_batch = (int)min64(share, settings->micro_batch ? settings->micro_batch : share);
    if (sharers < batching->ranks)
        note("a batch of %d has samples for only %d of the %d ranks", settings->batch_size, sharers,
             batching->ranks);
    return true;
}

static bool check_validation(const Settings *settings, const Dataset *dataset) {
    const bool has_plateau = settings->schedule.type == SCHEDULE_PLATEAU;
    if (has_plateau && (dataset->inflow || !dataset->val.count))
        return refuse("schedule: plateau %s", dataset->inflow ? "cannot be used with data.follow"
                                                              : "needs validation data, but data.val is 0");
    if (dataset->val.count)
        return true;
    if (settings->early_stop.patience)
        return refuse("early_stop needs validation data, but data.val is 0");
    if (settings->ema > 0 && !dataset->inflow) // `predict --follow` answers from the average in `last`
        note("ema goes into best.safetensors, and without validation data there is none");
    if (!node_is_word(settings->monitor, "val_loss") || settings->validate_every.unit != SPAN_EPOCHS ||
        settings->validate_every.amount != 1)
        note("there is no validation data, so monitor and validate_every change nothing");
    return true;
}

// More data repays more steps, but fewer passes over it. In whole hundreds, each 1% of the run ends an epoch.
static int64_t usual_epochs(int64_t samples) {
    const double epochs = 50000 / sqrt((double)samples);
    return epochs > 100 ? 100 * llround(epochs / 100) : max64(1, llround(epochs));
}

bool training_plan(const Engine *engine, const Settings *settings, const Dataset *dataset,
                   TrainingPlan *plan) {
    const Scores *scores = &engine->network.scores;
    *plan = (TrainingPlan){.settings = settings, .dataset = dataset};
    plan->monitored = scores_find(scores, settings->monitor);
    plan->watched = plan->monitored ? scores_find(scores, settings->early_stop.monitor) : NULL;
    Batching batching;
    if (!plan->watched || !training_batching(engine, settings, dataset, &batching) ||
        !check_validation(settings, dataset))
        return false;
    if (settings->shard && !engine->shards.mode)
        note("shard divides the model among several devices or ranks, so on one it changes nothing");
    RunLength length = {batching_steps(&batching), settings->steps};
    const int64_t epochs =
        settings->epochs == EPOCHS_AUTO ? usual_epochs(batching.samples) : settings->epochs;
    if (epochs && __builtin_mul_overflow(epochs, length.steps_per_epoch, &length.steps))
        return refuse("%s epochs are more steps than can be counted", format_count(epochs).text);
    int64_t frozen_steps = !settings->freeze.until   ? 0
                           : settings->freeze.epochs ? settings->freeze.epochs * length.steps_per_epoch
                                                     : INT64_MAX;
    plan->schedule = (Schedule){.optimizer = &settings->optimizer,
                                .settings = &settings->schedule,
                                .length = length,
                                .ema = settings->ema,
                                .frozen_steps = frozen_steps};
    note_futile_settings(settings, &plan->schedule, dataset->val.count ? plan->watched->metric : NULL);
    plan->train = (LoaderJob){.schema = &dataset->train.source->schema,
                              .split = &dataset->train,
                              .batching = batching,
                              .steps = {0, length.steps},
                              .shuffle = dataset->shuffle,
                              .seed = (uint64_t)settings->seed,
                              .schedule = &plan->schedule,
                              .heads = &engine->network.heads,
                              .augmentation =
                                  augmentation_is_on(&dataset->augmentation) ? &dataset->augmentation : NULL};
    plan->val = dataset->val.count ? evaluation_job(&dataset->val, batching.micro_batch, engine->ranks)
                                   : (LoaderJob){0};
    if (plan->val.split)
        evaluation_follow_streams(&plan->val, settings->batch_size);
    return true;
}

// A GPU can outrun one core that reads large photos or moves masks, and then the others are free.
static int loading_threads(const Engine *engine, const Settings *settings) {
    enum { ENOUGH = 16 };
    int cores = settings->threads ? settings->threads
                                  : machine_threads_shared(engine->ranks ? engine->ranks->core_sharers : 1);
    return engine->backend->gpu < 0 ? 1 : (int)clamp64(cores, 1, ENOUGH);
}

bool training_compile(Engine *engine, TrainingPlan *plan, bool may_split, int earlier) {
    const Batching *batching = &plan->train.batching;
    LoaderJob *val = plan->val.split ? &plan->val : NULL;
    plan->train.threads = loading_threads(engine, plan->settings);
    bool chooses = may_split && !plan->settings->micro_batch;
    if (!(chooses ? fit_passes(engine, &plan->train, val, earlier)
                  : ranks_agree(engine->ranks, plan_passes(engine, &plan->train, val))) ||
        !fit_recomputation(engine, &plan->train, val))
        return false;
    if (engine_bytes(engine) > engine_budget(engine))
        return true; // for whoever allocates to refuse
    int passes = batching_passes(batching, batching_largest_share(batching));
    if (chooses && passes > 1)
        note("to fit in %s, each step takes %d passes of up to %d samples",
             format_bytes(engine_budget(engine)).text, passes, batching_largest_pass(batching));
    if (engine->recompute == RECOMPUTE_AUTO && engine->activation_budget)
        note(
            "to fit in %s, some activations are made again in the backward pass, which is about %s more work",
            format_bytes(engine_budget(engine)).text, format_percent(engine->passes[0]->extra_work).text);
    if (engine->network.model.has_batch_norm &&
        batching_largest_pass(batching) < batching_samples(batching, 0))
        note("batch norm sees one pass of up to %d samples, not the batch of %d",
             batching_largest_pass(batching), batching->batch_size);
    return true;
}

bool training_tune(Engine *engine, TrainingPlan *plan, const char *earlier) {
    return engine_tune(engine, &plan->train, plan->val.split ? &plan->val : NULL, earlier);
}
