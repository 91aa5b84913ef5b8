#include "core/train/run_events.h"

#include <string.h>

// What the model gives, in a word.
static const char *task_of(const Heads *heads) {
    const Field *target = heads->items->field;
    if (heads->count > 1)
        return "outputs";
    if (field_has_places(target))
        return target->codec.kind == CODEC_TOKENIZER ? "tokens" : "pixels";
    return (const char *[]){"classes", "labels", "numbers", "boxes"}[head_type(heads->items)->target];
}

Event start_event(const Training *training, int64_t step) {
    const Engine *engine = training->engine;
    const Batching *batching = &training->plan->train.batching;
    const Dataset *dataset = training->plan->dataset;
    const int tokens = schema_tokens(&dataset->schema);
    RunLength length = training->plan->schedule.length;
    Event event = event_new("start");
    event_text(&event, "name", training->plan->settings->name);
    event_text(&event, "task", task_of(&engine->network.heads));
    event_text(&event, "device", engine->backend->name);
    event_integer(&event, "threads", engine->backend->threads);
    event_text(&event, "precision", precision_names[engine->backend->precision]);
    event_integer(&event, "ranks", ranks_count(engine->ranks));
    event_integer(&event, "parameters", engine->network.model.parameter_values);
    event_integer(&event, "memory_bytes", engine_bytes(engine));
    event_integer(&event, "train_samples", dataset->train.count);
    event_integer(&event, "val_samples", dataset->val.count);
    if (tokens >= 0) {
        event_integer(&event, "vocabulary", dataset->schema.fields[tokens].codec.names.count);
        event_real(&event, "unknown_share", dataset->schema.fields[tokens].codec.unknown_share);
        if (dataset->val.count)
            event_real(&event, "val_unknown_share", dataset->schema.fields[tokens].codec.val_unknown_share);
    }
    event_integer(&event, "batch_size", batching->batch_size);
    event_integer(&event, "micro_batch", batching_micro_batch(batching));
    event_integer(&event, "step", step);
    event_integer(&event, "steps", length.steps);
    event_integer(&event, "epochs", divide_up(length.steps, length.steps_per_epoch));
    event_text(&event, "out", ranks_leads(engine->ranks) ? training->folder->path : "");
    event_value(&event, "metrics", scores_to_json(&engine->network.scores, FROM_VALIDATION));
    return event;
}

void event_add_scores(Event *event, const char *prefix, const Scores *scores, MetricScope scope,
                      const Totals *totals) {
    for (const Score *score = scores->items; score < scores->items + scores->count; score++)
        if (score_is_in(score, scope))
            event_real(event, format_short("%s%s", prefix, score->name).text,
                       score_value(scores, score, totals));
}

Event period_event(const Training *training, const char *name, const Period *period, Moment moment) {
    const Engine *engine = training->engine;
    const Schedule *schedule = &training->plan->schedule;
    Event event = event_new(name);
    event_integer(&event, "epoch", divide_up(moment.step, schedule->length.steps_per_epoch));
    event_integer(&event, "step", moment.step);
    event_real(&event, "seconds", moment.seconds);
    event_real(&event, "lr", schedule_rate(schedule, moment.step - 1));
    event_add_scores(&event, "train_", &engine->network.scores, FROM_TRAINING,
                     &(Totals){.sums = period->sums});
    event_real(&event, "samples_per_s", sums_samples(&period->sums) / period->seconds);
    event_real(&event, "data_wait", period->data_wait / period->seconds);
    if (engine->backend->utilization)
        event_real(&event, "gpu_utilization", moment.gpu_utilization);
    if (scales_loss(engine->backend))
        event_real(&event, "loss_scale", moment.loss_scale);
    return event;
}

void event_add_validation(Event *event, const Scores *scores, const Totals *totals) {
    event_add_scores(event, "val_", scores, FROM_VALIDATION, totals);
    if (event->fields && event_is(event->fields, "validation"))
        event_integer(event, "samples", (int64_t)sums_samples(&totals->sums));
}

Event validation_event(const Training *training, const char *device, Moment moment, bool in_background) {
    Event event = event_new("validation");
    event_integer(&event, "epoch", divide_up(moment.step, training->plan->schedule.length.steps_per_epoch));
    event_integer(&event, "step", moment.step);
    event_real(&event, "seconds", moment.seconds);
    event_text(&event, "device", device);
    event_flag(&event, "background", in_background);
    return event;
}

static const char *advice_on_time(const Training *training, const Progress *progress,
                                  double gpu_utilization) {
    const double worth_saving = 5, large_share = 0.25;
    const TimeSpent *spent = &progress->spent;
    double largest =
        fmax(fmax(spent->data_wait, spent->validation), fmax(spent->saving, spent->communication));
    if (progress->seconds < worth_saving)
        return NULL;
    if (largest < large_share * progress->seconds)
        return training->engine->backend->utilization && gpu_utilization < 0.5
                   ? "the GPU was idle most of the time; 'trainer sweep CONFIG batch_size=32,256,2048 "
                     "device=cpu,cuda' shows what would be faster"
                   : NULL;
    if (largest == spent->validation)
        return "validation took much of the time; validate less often (validate_every) or on less (data.val)";
    if (largest == spent->saving)
        return "saving took much of the time; raise checkpoint.every or validate_every, or put --out on a "
               "faster disk";
    if (largest == spent->communication)
        return "the ranks spent much of the time waiting for one another; a larger batch_size or fewer ranks "
               "would waste less";
    if (training->plan->dataset->inflow)
        return "training waited for data; if new files were late, make them faster, or raise "
               "data.follow.reuse";
    return "loading data took much of the time, as is usual for a small model; if the data is not in memory, "
           "a faster disk would help";
}

// Only images can be augmented.
static bool could_be_augmented(const Dataset *dataset) {
    return schema_image(&dataset->schema) >= 0 && !augmentation_is_on(&dataset->augmentation);
}

#define OVERFITTED "validation was best in the first half of the run; early_stop would save the rest, and "

static const char *run_advice(const Training *training, Stop reason, const Progress *progress,
                              double gpu_utilization) {
    enum { CLEAR_MISSES = 10 };
    const TrainingPlan *plan = training->plan;
    if (reason == STOP_EARLY &&
        progress->step < (double)span_steps(plan->settings->schedule.warmup, plan->schedule.length))
        return "the run stopped early while its rate was still rising; shorten schedule.warmup, or raise "
               "early_stop.patience";
    const char *advice = advice_on_time(training, progress, gpu_utilization);
    if (advice || plan->settings->early_stop.patience || progress->misses < CLEAR_MISSES ||
        progress->best_step > progress->step / 2)
        return advice;
    return could_be_augmented(plan->dataset) ? OVERFITTED "dropout or augmentation may help"
                                             : OVERFITTED "more dropout, weight_decay or data may help";
}

// A resumed run may have had its best validation before this start, so the log is asked.
static void add_best(Event *event, const History *history) {
    Event best = event_part();
    for (int i = 0; i < metrics_count(history->metrics); i++) {
        const ListedMetric metric = metric_at(history->metrics, i);
        event_real(&best, metric_key(&metric, PHASE_VALIDATION).text, history->best.values[i]);
    }
    event_value(event, "best", event_adopt(event, best));
}

// That the model has learned nothing comes first.
static void add_advice(Event *event, const Training *training, Stop reason, const char *on_run) {
    Pool pool = {0};
    const json_t *best = json_object_get(event->fields, "best");
    const char *on_scores = best && stop_is_end(reason)
                                ? scores_advise(&pool, &training->engine->network.scores, best, "val_")
                                : "";
    event_add_advice(event, !on_scores    ? NULL
                            : !on_run     ? on_scores
                            : !*on_scores ? on_run
                                          : pool_format(&pool, "%s. Also, %s", on_scores, on_run));
    pool_free(&pool);
}

Event done_event(const Training *training, Stop reason, const Progress *progress, const History *history,
                 double gpu_utilization) {
    const TimeSpent *spent = &progress->spent;
    double compute = fmax(0, progress->seconds - spent->data_wait - spent->validation - spent->saving -
                                 spent->communication);
    Event event = event_new("done");
    event_integer(&event, "step", (int64_t)progress->step);
    event_real(&event, "seconds", progress->seconds);
    event_text(&event, "reason", stop_names[reason]);
    event_text(&event, "out", training->folder->path);
    if (progress->best_step > 0)
        event_integer(&event, "best_step", (int64_t)progress->best_step);
    if (progress->best_step > 0 && history->best.step == progress->best_step)
        add_best(&event, history);
    event_value(&event, "time",
                json_pack("{s:f, s:f, s:f, s:f, s:f}", "compute", compute, "data_wait", spent->data_wait,
                          "validation", spent->validation, "saving", spent->saving, "communication",
                          spent->communication));
    const bool finished = stop_is_end(reason) || reason == STOP_PAUSED;
    add_advice(&event, training, reason,
               finished ? run_advice(training, reason, progress, gpu_utilization) : NULL);
    return event;
}

static bool add_columns(Pool *pool, Names *columns, const char *const *names) {
    for (; *names; names++)
        if (!POOL_APPEND(pool, columns->names, columns->count, *names))
            return false;
    return true;
}

// A lone head has a column for every metric of its type, so that runs on all such data have the same ones.
static bool add_score_columns(Pool *pool, Names *columns, const Scores *scores, bool late) {
    for (MetricScope scope = FROM_TRAINING; scope <= FROM_VALIDATION; scope++)
        for (const Score *score = scores->items; score < scores->items + scores->count; score++) {
            if (score->metric->scope > scope || score->metric->is_late != late ||
                (score->is_absent && scores->heads->count > 1))
                continue;
            const char *name =
                pool_format(pool, "%s_%s", scope == FROM_TRAINING ? "train" : "val", score->name);
            if (!name || !POOL_APPEND(pool, columns->names, columns->count, name))
                return false;
        }
    return true;
}

bool run_columns(const Scores *scores, Pool *pool, Names *columns) {
    static const char *const first[] = {"event", "epoch", "step", "seconds", "lr", NULL};
    static const char *const last[] = {"samples_per_s", "data_wait", "gpu_utilization", "loss_scale", "best",
                                       "background",    "samples",   "device",          NULL};
    *columns = (Names){0};
    return add_columns(pool, columns, first) && add_score_columns(pool, columns, scores, false) &&
           add_columns(pool, columns, last) && add_score_columns(pool, columns, scores, true);
}
