// The work between steps: tallies, reports, validations and saves.
#include "core/train/advice.h"
#include "core/train/carried.h"
#include "core/train/loop_state.h"
#include "core/train/run_events.h"

static double run_seconds(const Loop *loop) {
    return loop->earlier_seconds + clock_seconds() - loop->started;
}

// Losses are sums over all ranks, so all see this at once.
static bool diverge(Loop *loop, const char *what) {
    loop->diverged = true;
    return ranks_agree(loop->engine->ranks, fail("the %s is no longer finite", what));
}

// The time since the last tally was not training, and goes to `account` instead.
static void end_pause(Loop *loop, double *account) {
    double now = clock_seconds();
    *account += now - loop->stretch_start;
    loop->stretch_start = now;
    loop->stretch_waited = loop->engine->ranks->waited;
}

// Moves the device's sums into the tallies.
static bool tally(Loop *loop) {
    Engine *engine = loop->engine;
    Progress *progress = &loop->progress;
    Metrics metrics;
    float scaler[SCALER_COUNT] = {0};
    if (!engine_take_metrics(engine, &metrics) ||
        (engine_scales_loss(engine) && !engine_read_scaler(engine, scaler)))
        return false;
    if (engine->backend->utilization && metrics.sums[METRIC_SAMPLES] > 0)
        loop->utilization = engine->backend->utilization(engine->backend);
    for (int i = 0; engine_scales_loss(engine) && i < SCALER_COUNT; i++)
        progress->scaler[i] = scaler[i];
    double waited = loader_take_wait(loop->train_loader), seconds = 0;
    progress->spent.data_wait += waited;
    progress->spent.communication += engine->ranks->waited - loop->stretch_waited;
    end_pause(loop, &seconds);
    loop->busy_seconds += loop->utilization * seconds;
    loop->sampled_seconds += seconds;
    for (Tally **kind = (Tally *[]){&progress->epoch, &progress->interval, NULL}; *kind; kind++) {
        metrics_add(&(*kind)->metrics, &metrics);
        (*kind)->seconds += seconds;
        (*kind)->data_wait += waited;
    }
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

bool loop_publish(Loop *loop, Event event) {
    if (loop->log && (event.broken || run_log_add(loop->log, event.fields)))
        return event_send(event, loop->job->display);
    json_decref(event.fields);
    return !loop->log;
}

bool loop_publish_done(Loop *loop, Stop reason) {
    loop->progress.step = (double)loop->step;
    loop->progress.seconds = run_seconds(loop);
    bool finished = reason == STOP_COMPLETED || reason == STOP_EARLY || reason == STOP_PAUSED;
    return loop_publish(loop, done_event(loop->job, reason, &loop->progress,
                                         finished ? run_advice(loop->job, &loop->progress,
                                                               loop->busy_seconds / loop->sampled_seconds)
                                                  : NULL));
}

bool loop_report_progress(Loop *loop) {
    if (!tally(loop) || !loop_publish(loop, close_tally(loop, "progress", &loop->progress.interval)))
        return false;
    if (!loop->job->background)
        return true;
    bool ok = loop_report_background(loop) && background_offer(loop->job->background, loop->step);
    end_pause(loop, &loop->progress.spent.validation);
    return ok;
}

bool loop_report_background(Loop *loop) {
    Background *background = loop->job->background;
    Metrics metrics;
    int64_t step = 0;
    if (background)
        background_take(background, &step, &metrics);
    if (!step)
        return true;
    Event event =
        validation_event(loop->job, background_device(background), (Moment){step, run_seconds(loop)}, true);
    event_add_validation(&event, &metrics, loop->settings);
    loop->has_unsaved_row = true;
    return loop_publish(loop, event);
}

bool loop_finish_background(Loop *loop, bool waits) {
    if (!tally(loop))
        return false;
    if (waits && loop->job->background) {
        background_wait(loop->job->background);
        end_pause(loop, &loop->progress.spent.validation);
    }
    return loop_report_background(loop);
}

void loop_tick(Loop *loop, double now, double validated) {
    const double tick_seconds = 0.1;
    Sink *display = loop->job->display;
    if (now < loop->next_tick || !loop->log || !display->tick)
        return;
    loop->next_tick = now + tick_seconds;
    display->tick(display, &(Tick){loop->step, loop->length.steps, loop->length.steps_per_epoch,
                                   loop->settings->batch_size, validated});
}

bool loop_save(Loop *loop) {
    const Engine *engine = loop->engine;
    Progress *progress = &loop->progress;
    if (!tally(loop) || !carried_gather(loop->engine, &loop->job->plan->train.batching) ||
        (loop->log && !run_log_sync(loop->log, &progress->logs)))
        return false;
    double start = loop->stretch_start;
    progress->step = (double)loop->step;
    progress->seconds = run_seconds(loop);
    progress->threads = engine->backend->threads;
    progress->gpu = engine->backend->gpu;
    progress->micro_batch = loop->job->plan->train.batching.micro_batch;
    progress->ranks = ranks_count(engine->ranks);
    if (!progress->precision) // a spell on a device that lacks it changes nothing
        progress->precision = 1 + (loop->settings->precision == PRECISION_AUTO ? engine->backend->precision
                                                                               : loop->settings->precision);
    if (loop->log && !checkpoint_save(loop->engine, loop->job->folder->last, loop->job->config_text, progress,
                                      &loop->diverged))
        return false;
    end_pause(loop, &progress->spent.saving);
    loop->saved_step = loop->step;
    loop->unsaved = loop->has_unsaved_row = false;
    loop->saved_at = loop->stretch_start;
    loop->save_seconds = loop->saved_at - start;
    return true;
}

// Data that cannot be read need not cost the steps so far. After a fault of the device, the save fails as it
// reads, and so leaves the last checkpoint alone. Other ranks would not know to take part.
bool loop_save_after_failure(Loop *loop, bool validating) {
    Error cause = *error_last();
    bool saved = ranks_count(loop->engine->ranks) == 1 && !loop->engine->mid_step &&
                 loop->step > loop->saved_step &&
                 (!validating || engine_take_metrics(loop->engine, &(Metrics){0})) && loop_save(loop);
    *error_last() = cause;
    if (saved)
        error_append(". The run so far is saved, and --resume goes on from step %s",
                     format_count(loop->step).text);
    return false;
}

// Each rank's batch norms have seen only its own samples, and rank 0's are the ones that are saved.
static bool validate(Loop *loop, Metrics *metrics, bool *whole) {
    Engine *engine = loop->engine;
    int64_t steps = batching_steps(&loop->job->plan->val.batching), step = 0;
    if (!engine_share(engine, engine_validated(engine, STORAGE_STATISTICS)))
        return false;
    for (; step < steps && !loop->orders.signal; step++) {
        if (!engine_step(engine, loop->val_loader, step))
            return loop_save_after_failure(loop, true);
        double now = clock_seconds();
        loop_tick(loop, now, (double)(step + 1) / (double)steps);
        if (!loop_confer(loop, now, false, false))
            return false;
    }
    *whole = step == steps;
    return engine_take_scores(engine, metrics, loop->confusion) &&
           (isfinite(metrics->sums[METRIC_LOSS]) || diverge(loop, "validation loss"));
}

// `best` is saved before `last` records it, so a kill between the two only repeats the work.
static bool record(Loop *loop, const Metrics *metrics) {
    const Classes *classes = &loop->engine->dataset->preprocessing.classes;
    progress_record(&loop->progress, loop->settings, loop->step, metrics);
    bool ok = !loop->log || ((!loop->confusion || run_log_confusion(loop->log, classes->names, classes->count,
                                                                    loop->confusion, loop->step)) &&
                             (loop->progress.best_step != (double)loop->step ||
                              checkpoint_save(loop->engine, loop->job->folder->best, loop->job->config_text,
                                              NULL, &loop->diverged)));
    end_pause(loop, &loop->progress.spent.saving);
    return ok;
}

bool loop_take_stock(Loop *loop, bool validates, bool ends_epoch) {
    Metrics metrics = {0};
    bool whole = true;
    // With `last` saved before the first `best`, no kill can leave a `best` that a resume would overwrite.
    if (!tally(loop) ||
        (validates && ((loop->saved_step == 0 && !loop_save(loop)) || !validate(loop, &metrics, &whole))))
        return false;
    if (validates)
        end_pause(loop, &loop->progress.spent.validation);
    if (!whole || (validates && !record(loop, &metrics)))
        return !whole;
    Event event = ends_epoch
                      ? close_tally(loop, "epoch", &loop->progress.epoch)
                      : validation_event(loop->job, loop->engine->backend->name, moment_of(loop), false);
    if (validates) {
        event_add_validation(&event, &metrics, loop->settings);
        event_value(&event, "best", json_boolean(loop->progress.best_step == (double)loop->step));
    }
    loop->unsaved = true;
    bool ok = loop_publish(loop, event);
    end_pause(loop, &loop->progress.spent.saving);
    return ok;
}
