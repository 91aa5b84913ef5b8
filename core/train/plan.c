#include "core/train/plan.h"

#include "core/base/notice.h"

LoaderJob evaluation_job(const Settings *settings, const Split *split) {
    int size = (int)min64(settings->batch_size, settings->micro_batch ? settings->micro_batch : INT32_MAX);
    return (LoaderJob){split, {split->count, size, size, false}, {0, INT64_MAX}};
}

static bool training_batching(const Engine *engine, Batching *batching) {
    const Settings *settings = engine->settings;
    const Model *model = &engine->model;
    int64_t samples = engine->dataset->train.count, left_over = samples % settings->batch_size;
    if (model->needs_two_samples && min64(settings->batch_size, samples) == 1)
        return refuse("batch_norm on a vector needs at least 2 samples in a batch, but %s is 1",
                      samples == 1 ? "the number of training samples" : "batch_size");
    if (engine->dataset->drop_last && samples == left_over)
        return refuse("drop_last leaves nothing to train on: batch_size is %d, and there are %s samples",
                      settings->batch_size, format_count(samples).text);
    bool drops_lone = model->has_batch_norm && left_over == 1 && samples > 1 && !engine->dataset->drop_last;
    if (drops_lone)
        note("each epoch leaves out its last sample, which would be alone under batch norm");
    *batching = (Batching){
        samples - (drops_lone || engine->dataset->drop_last ? left_over : 0), settings->batch_size,
        settings->micro_batch ? settings->micro_batch : settings->batch_size, model->has_batch_norm};
    if (model->has_batch_norm && batching_passes(batching, batching_samples(batching, 0)) > 1)
        note("batch norm sees one pass of up to %d samples, not the batch of %d",
             batching_largest_pass(batching), settings->batch_size);
    return true;
}

bool training_plan(const Engine *engine, TrainingPlan *plan) {
    const Settings *settings = engine->settings;
    const Dataset *dataset = engine->dataset;
    Batching batching;
    if (!training_batching(engine, &batching))
        return false;
    RunLength length = {batching_steps(&batching), settings->steps};
    if (!length.steps && __builtin_mul_overflow(settings->epochs, length.steps_per_epoch, &length.steps))
        return refuse("%s epochs are more steps than can be counted", format_count(settings->epochs).text);
    if (span_steps(settings->schedule.warmup, length) > length.steps)
        note("the run ends after %s steps, before its warmup does", format_count(length.steps).text);
    if (settings->ema > 0 && !dataset->val.count)
        note("ema goes into best.safetensors, and without validation data there is none");
    plan->schedule = (Schedule){&settings->optimizer, &settings->schedule, length, settings->ema};
    plan->train = (LoaderJob){&dataset->train,
                              batching,
                              {0, length.steps},
                              dataset->shuffle,
                              (uint64_t)settings->seed,
                              &plan->schedule,
                              dataset->augmentation.flip == FLIP_ALTERNATE};
    plan->val = dataset->val.count ? evaluation_job(settings, &dataset->val) : (LoaderJob){0};
    return true;
}

bool training_compile(Engine *engine, const TrainingPlan *plan) {
    return engine_plan(engine, &plan->train) && (!plan->val.split || engine_plan(engine, &plan->val));
}
