#include "core/train/run_events.h"

#include <string.h>

Event start_event(const Training *training, int64_t step) {
    const Engine *engine = training->engine;
    const Batching *batching = &training->plan->train.batching;
    RunLength length = training->plan->schedule.length;

    Event event = event_new("start");
    event_text(&event, "name", engine->settings->name);
    event_text(&event, "task",
               (const char *[]){"classes", "numbers", "pixels", "tokens"}[engine->settings->task]);
    event_text(&event, "device", engine->backend->name);
    event_integer(&event, "threads", engine->backend->threads);
    event_text(&event, "precision", precision_names[engine->backend->precision]);
    event_integer(&event, "ranks", ranks_count(engine->ranks));
    event_integer(&event, "parameters", engine->model.parameter_values);
    event_integer(&event, "memory_bytes", engine_bytes(engine));
    event_integer(&event, "train_samples", engine->dataset->train.count);
    event_integer(&event, "val_samples", engine->dataset->val.count);
    if (engine->dataset->preprocessing.vocabulary.count) {
        event_integer(&event, "vocabulary", engine->dataset->preprocessing.vocabulary.count);
        event_real(&event, "unknown_share", engine->dataset->preprocessing.unknown_share);
    }
    event_integer(&event, "batch_size", batching->batch_size);
    event_integer(&event, "micro_batch", batching_micro_batch(batching));
    event_integer(&event, "step", step);
    event_integer(&event, "steps", length.steps);
    event_integer(&event, "epochs", divide_up(length.steps, length.steps_per_epoch));
    event_text(&event, "out", ranks_leads(engine->ranks) ? training->folder->path : "");
    return event;
}

void event_add_metrics(Event *event, const char *prefix, const Metrics *metrics, Task task) {
    for (Monitor which = 0; which < MONITOR_COUNT; which++) {
        char key[32];
        snprintf(key, sizeof key, "%s%s", prefix, monitor_names[which] + strlen("val_"));
        if (task_has(task, which) && (which != MONITOR_MIOU || strcmp(prefix, "train_") != 0))
            event_real(event, key, metrics_value(metrics, which));
    }
}

Event tally_event(const Training *training, const char *name, const Tally *tally, Moment moment) {
    const Engine *engine = training->engine;
    const Schedule *schedule = &training->plan->schedule;
    Event event = event_new(name);
    event_integer(&event, "epoch", divide_up(moment.step, schedule->length.steps_per_epoch));
    event_integer(&event, "step", moment.step);
    event_real(&event, "seconds", moment.seconds);
    event_real(&event, "lr", schedule_rate(schedule, moment.step - 1));
    event_add_metrics(&event, "train_", &tally->metrics, engine->settings->task);
    event_real(&event, "samples_per_s", tally->metrics.sums[METRIC_SAMPLES] / tally->seconds);
    event_real(&event, "data_wait", tally->data_wait / tally->seconds);
    if (engine->backend->utilization)
        event_real(&event, "gpu_utilization", moment.gpu_utilization);
    if (engine_scales_loss(engine))
        event_real(&event, "loss_scale", moment.loss_scale);
    return event;
}

void event_add_validation(Event *event, const Metrics *metrics, const Settings *settings) {
    event_add_metrics(event, "val_", metrics, settings->task);
    if (event->fields && event_is(event->fields, "validation"))
        event_integer(event, "samples", (int64_t)metrics->sums[METRIC_SAMPLES]);
}

Event validation_event(const Training *training, const char *device, Moment moment, bool in_background) {
    Event event = event_new("validation");
    event_integer(&event, "epoch", divide_up(moment.step, training->plan->schedule.length.steps_per_epoch));
    event_integer(&event, "step", moment.step);
    event_real(&event, "seconds", moment.seconds);
    event_text(&event, "device", device);
    event_value(&event, "background", json_boolean(in_background));
    return event;
}

Event done_event(const Training *training, Stop reason, const Progress *progress, const char *advice) {
    static const char *const reasons[] = {NULL,     "completed",   "early_stop",
                                          "paused", "interrupted", "diverged"};
    const TimeSpent *spent = &progress->spent;
    double compute = fmax(0, progress->seconds - spent->data_wait - spent->validation - spent->saving -
                                 spent->communication);
    Event event = event_new("done");
    event_integer(&event, "step", (int64_t)progress->step);
    event_real(&event, "seconds", progress->seconds);
    event_text(&event, "reason", reasons[reason]);
    event_text(&event, "out", ranks_leads(training->engine->ranks) ? training->folder->path : "");
    if (progress->best_step > 0)
        event_integer(&event, "best_step", (int64_t)progress->best_step);
    event_value(&event, "time",
                json_pack("{s:f, s:f, s:f, s:f, s:f}", "compute", compute, "data_wait", spent->data_wait,
                          "validation", spent->validation, "saving", spent->saving, "communication",
                          spent->communication));
    if (advice)
        event_text(&event, "advice", advice);
    return event;
}
