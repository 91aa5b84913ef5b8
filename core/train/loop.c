#include "core/train/loop.h"

#include "core/base/clock.h"
#include "core/train/run_events.h"

static const double tick_seconds = 0.1;

// Something that falls due every so many steps or seconds.
typedef struct {
    int64_t steps;
    double seconds, due;
} Timer;

typedef struct {
    const Training *job;
    Engine *engine;
    const Settings *settings;
    RunLength length;
    Loader *train_loader, *val_loader;
    RunLog *log;
    Progress progress;
    int64_t step, saved_step;
    double started, earlier_seconds;
    double stretch_start;          // of the training that has not been tallied yet
    double saved_at, save_seconds; // when `last` was saved, and how long that takes
    double next_tick, utilization;
    Timer report, checkpoint;
    bool diverged, unsaved;
} Loop;

static Timer timer_start(Span span, RunLength length, double now) {
    return span.unit == SPAN_SECONDS ? (Timer){0, span.amount, now + span.amount}
                                     : (Timer){span_steps(span, length)};
}

static bool timer_is_due(Timer *timer, int64_t step, double now) {
    if (timer->steps)
        return step % timer->steps == 0;
    if (now < timer->due)
        return false;
    // Keep the beat, unless a step or a validation outlasted it.
    timer->due = timer->due + timer->seconds > now ? timer->due + timer->seconds : now + timer->seconds;
    return true;
}

static double run_seconds(const Loop *loop) {
    return loop->earlier_seconds + clock_seconds() - loop->started;
}

static bool diverge(Loop *loop, const char *what) {
    loop->diverged = true;
    return fail("the %s is no longer finite", what);
}

// Moves the device's sums into the tallies. Time until `stretch_start` is next set is not training time.
static bool tally(Loop *loop) {
    Backend *backend = loop->engine->backend;
    Metrics metrics;
    float scaler[SCALER_COUNT] = {0};
    if (!engine_take_metrics(loop->engine, &metrics) ||
        (engine_scales_loss(loop->engine) && !engine_read_scaler(loop->engine, scaler)))
        return false;
    if (backend->utilization && metrics.sums[METRIC_SAMPLES] > 0)
        loop->utilization = backend->utilization(backend);
    for (int i = 0; engine_scales_loss(loop->engine) && i < SCALER_COUNT; i++)
        loop->progress.scaler[i] = scaler[i];
    double now = clock_seconds(), waited = loader_take_wait(loop->train_loader);
    Tally *tallies[] = {&loop->progress.epoch, &loop->progress.interval};
    for (int i = 0; i < COUNT_OF(tallies); i++) {
        metrics_add(&tallies[i]->metrics, &metrics);
        tallies[i]->seconds += now - loop->stretch_start;
        tallies[i]->data_wait += waited;
    }
    loop->stretch_start = now;
    return isfinite(metrics.sums[METRIC_LOSS]) || diverge(loop, "training loss");
}

static Moment moment_of(const Loop *loop) {
    return (Moment){loop->step, run_seconds(loop), loop->utilization, loop->progress.scaler[SCALER_SCALE]};
}

// An event about a tally, which then starts again from nothing.
static Event close_tally(const Loop *loop, const char *name, Tally *tally) {
    Event event = tally_event(loop->job, name, tally, moment_of(loop));
    *tally = (Tally){0};
    return event;
}

static bool publish(Loop *loop, Event event) {
    if (!event.broken && !run_log_add(loop->log, event.fields)) {
        json_decref(event.fields);
        return false;
    }
    return event_send(event, loop->job->display);
}

static bool report_progress(Loop *loop) {
    return tally(loop) && publish(loop, close_tally(loop, "progress", &loop->progress.interval));
}

static void tick(Loop *loop, double now, double validated) {
    Sink *display = loop->job->display;
    if (now < loop->next_tick || !display->tick)
        return;
    loop->next_tick = now + tick_seconds;
    display->tick(display, &(Tick){loop->step, loop->length.steps, loop->length.steps_per_epoch,
                                   loop->settings->batch_size, validated});
}

static bool save_last(Loop *loop) {
    if (!tally(loop) || !run_log_sync(loop->log, &loop->progress.logs))
        return false;
    double start = clock_seconds();
    loop->progress.step = (double)loop->step;
    loop->progress.seconds = run_seconds(loop);
    loop->progress.threads = loop->engine->backend->threads;
    loop->progress.gpu = loop->engine->backend->gpu;
    if (!checkpoint_save(loop->engine, loop->job->folder->last, loop->job->config_text, &loop->progress,
                         &loop->diverged))
        return false;
    loop->saved_step = loop->step;
    loop->unsaved = false;
    loop->saved_at = loop->stretch_start = clock_seconds();
    loop->save_seconds = loop->saved_at - start;
    return true;
}

// Data that cannot be read need not cost the steps so far. After a fault of the device, the save fails as
// it reads, and so leaves the last checkpoint alone.
static bool save_after_failure(Loop *loop, bool validating) {
    Error cause = *error_last();
    bool saved = !loop->engine->mid_step && loop->step > loop->saved_step &&
                 (!validating || engine_take_metrics(loop->engine, &(Metrics){0})) && save_last(loop);
    *error_last() = cause;
    if (saved)
        error_append(". The run so far is saved, and --resume goes on from step %s",
                     format_count(loop->step).text);
    return false;
}

// A stop request cuts it short, and then `metrics` counts fewer samples than the split has.
static bool validate(Loop *loop, Metrics *metrics) {
    int64_t steps = batching_steps(&loop->job->plan->val.batching);
    for (int64_t step = 0; step < steps && !*loop->job->stop_request; step++) {
        if (!engine_step(loop->engine, loop->val_loader, step))
            return save_after_failure(loop, true);
        tick(loop, clock_seconds(), (double)(step + 1) / (double)steps);
    }
    return engine_take_metrics(loop->engine, metrics) &&
           (isfinite(metrics->sums[METRIC_LOSS]) || diverge(loop, "validation loss"));
}

// `best` is saved before `last` records it, so a kill between the two only repeats the work.
static bool keep_if_best(Loop *loop, const Metrics *metrics) {
    Progress *progress = &loop->progress;
    double value = metrics_value(metrics, loop->settings->monitor);
    bool better =
        loop->settings->monitor == MONITOR_ACCURACY ? value > progress->best : value < progress->best;
    if (progress->best_step > 0 && !better)
        return true;
    progress->best = value;
    progress->best_step = (double)loop->step;
    return checkpoint_save(loop->engine, loop->job->folder->best, loop->job->config_text, NULL,
                           &loop->diverged);
}

static bool finish_epoch(Loop *loop) {
    enum { CHEAP_SAVE = 20 }; // times a save fits into the work that it protects
    int64_t val_samples = loop->engine->dataset->val.count;
    Metrics metrics = {0};
    // With `last` saved before the first `best`, no kill can leave a `best` that a resume would overwrite.
    if (!tally(loop) ||
        (val_samples && ((loop->saved_step == 0 && !save_last(loop)) || !validate(loop, &metrics))))
        return false;
    bool cut_short = metrics.sums[METRIC_SAMPLES] < (double)val_samples; // a resume finishes this epoch first
    bool ok = cut_short || !val_samples || keep_if_best(loop, &metrics);
    if (ok && !cut_short) {
        Event event = close_tally(loop, "epoch", &loop->progress.epoch);
        if (val_samples) {
            event_add_metrics(&event, "val_", &metrics, loop->settings->loss.type);
            event_value(&event, "best", json_boolean(loop->progress.best_step == (double)loop->step));
        }
        loop->unsaved = true;
        ok = publish(loop, event);
    }
    loop->stretch_start = clock_seconds();
    return ok && (loop->stretch_start - loop->saved_at < CHEAP_SAVE * loop->save_seconds || save_last(loop));
}

static bool at_epoch_end(const Loop *loop) {
    return loop->step % loop->length.steps_per_epoch == 0 || loop->step >= loop->length.steps;
}

static bool epoch_is_unreported(const Loop *loop) {
    return at_epoch_end(loop) && loop->progress.epoch.metrics.sums[METRIC_SAMPLES] > 0;
}

static Stop reason_to_stop(const Loop *loop, double now) {
    Span limit = loop->job->stop_after;
    if (loop->step >= loop->length.steps && !epoch_is_unreported(loop))
        return STOP_COMPLETED;
    if (*loop->job->stop_request)
        return (Stop)*loop->job->stop_request;
    bool reached = limit.unit == SPAN_SECONDS
                       ? now - loop->started >= limit.amount
                       : limit.unit != SPAN_NONE && loop->step >= span_steps(limit, loop->length);
    return reached ? STOP_PAUSED : STOP_NONE;
}

static bool run_steps(Loop *loop, Stop *reason) {
    if (epoch_is_unreported(loop) && !finish_epoch(loop))
        return false;
    for (double now = clock_seconds(); (*reason = reason_to_stop(loop, now)) == STOP_NONE;) {
        if (!engine_step(loop->engine, loop->train_loader, loop->step))
            return save_after_failure(loop, false);
        loop->step++;
        loop->unsaved = true;
        now = clock_seconds();
        tick(loop, now, 0);
        if ((timer_is_due(&loop->report, loop->step, now) && !report_progress(loop)) ||
            (at_epoch_end(loop) && !finish_epoch(loop)) ||
            (timer_is_due(&loop->checkpoint, loop->step, now) && loop->unsaved && !save_last(loop)))
            return false;
    }
    return !loop->unsaved || save_last(loop);
}

static bool start_loaders(Loop *loop) {
    const TrainingPlan *plan = loop->job->plan;
    LoaderJob remaining = plan->train;
    remaining.steps.begin = loop->step;
    loop->train_loader = loader_start(loop->engine->backend, &remaining);
    if (loop->train_loader && plan->val.split)
        loop->val_loader = loader_start(loop->engine->backend, &plan->val);
    return loop->train_loader && (loop->val_loader || !plan->val.split);
}

static bool restore_scaler(const Loop *loop) {
    const double *saved = loop->progress.scaler;
    return saved[SCALER_SCALE] <= 0 ||
           engine_write_scaler(loop->engine,
                               (float[]){(float)saved[SCALER_SCALE], (float)saved[SCALER_GOOD_STEPS]});
}

static void explain_divergence(const Loop *loop) {
    error_prepend("training diverged by step %s: ", format_count(loop->step).text);
    error_append(". Try a lower optimizer.lr, a schedule with warmup, or optimizer.clip_norm");
    if (loop->saved_step > 0)
        error_append(". %s is from step %s", loop->job->folder->last, format_count(loop->saved_step).text);
}

bool train(const Training *training, Stop *reason) {
    const double assumed_bytes_per_second = 2e8, assumed_sync_seconds = 0.01; // until a save has been timed
    Engine *engine = training->engine;
    double now = clock_seconds();
    Loop loop = {training,
                 engine,
                 engine->settings,
                 training->plan->schedule.length,
                 .progress = training->progress,
                 .step = (int64_t)training->progress.step,
                 .saved_step = (int64_t)training->progress.step,
                 .started = now,
                 .earlier_seconds = training->progress.seconds,
                 .stretch_start = now,
                 .saved_at = now,
                 .save_seconds = assumed_sync_seconds +
                                 3 * (double)engine->bytes[STORAGE_PARAMETERS] / assumed_bytes_per_second,
                 .unsaved = training->progress.step == 0};
    loop.report = timer_start(loop.settings->report.every, loop.length, now);
    loop.checkpoint = timer_start(loop.settings->checkpoint.every, loop.length, now);
    loop.log = run_log_open(training->folder->path, training->config_text,
                            loop.settings->loss.type == LOSS_CROSS_ENTROPY, loop.progress.logs);
    bool ok = loop.log && restore_scaler(&loop) && start_loaders(&loop) &&
              publish(&loop, start_event(training, loop.step)) && run_steps(&loop, reason);
    if (loop.diverged) {
        *reason = STOP_DIVERGED;
        explain_divergence(&loop);
    }
    if (ok || loop.diverged)
        ok = publish(&loop, done_event(training, *reason, moment_of(&loop))) && ok;
    loader_stop(loop.train_loader);
    loader_stop(loop.val_loader);
    run_log_close(loop.log);
    return ok;
}
