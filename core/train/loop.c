#include <signal.h>

#include "core/train/loop_state.h"
#include "core/train/run_events.h"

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

// Rank 0's clock counts for all, and any rank's signal.
bool loop_confer(Loop *loop, double now, bool reports, bool saves) {
    Ranks *ranks = loop->engine->ranks;
    Span limit = loop->job->stop_after;
    loop->orders =
        (Orders){*loop->job->signal, limit.unit == SPAN_SECONDS && now - loop->started >= limit.amount,
                 reports, saves};
    if (ranks->count == 1)
        return true;
    if (!ranks_gather(ranks, &loop->orders, sizeof loop->orders, loop->all_orders))
        return false;
    loop->orders = loop->all_orders[0];
    for (int rank = 1; rank < ranks->count && !loop->orders.signal; rank++)
        loop->orders.signal = loop->all_orders[rank].signal;
    return true;
}

// What is due follows from the step and the progress alone, so a resume finishes what a signal cut short.
static bool validation_is_due(const Loop *loop, int64_t every) {
    return loop->val_loader && (loop->step % every == 0 || loop->step >= loop->length.steps) &&
           loop->progress.validated_step < (double)loop->step;
}

static bool epoch_is_due(const Loop *loop, bool just_stepped) {
    return (loop->step % loop->length.steps_per_epoch == 0 || loop->step >= loop->length.steps) &&
           (just_stepped || loop->progress.epoch.metrics.sums[METRIC_SAMPLES] > 0);
}

static bool do_what_is_due(Loop *loop, int64_t validate_every, bool just_stepped) {
    enum { CHEAP_SAVE = 20 }; // times a save fits into the work that it protects
    bool saves = loop->orders.saves, validates = validation_is_due(loop, validate_every),
         ends_epoch = epoch_is_due(loop, just_stepped);
    if (loop->orders.reports ? !loop_report_progress(loop)
                             : loop->job->background && !loop_report_background(loop))
        return false;
    if (validates || ends_epoch) {
        if (!loop_take_stock(loop, validates, ends_epoch))
            return false;
        double now = clock_seconds();
        if (!loop_confer(loop, now, false, now - loop->saved_at >= CHEAP_SAVE * loop->save_seconds))
            return false;
        saves |= loop->orders.saves;
    }
    return !saves || !loop->unsaved || loop_save(loop);
}

static Stop reason_to_stop(const Loop *loop, int64_t validate_every) {
    Span limit = loop->job->stop_after;
    if (loop->step >= loop->length.steps && !epoch_is_due(loop, false) &&
        !validation_is_due(loop, validate_every))
        return STOP_COMPLETED;
    if (progress_stops_early(&loop->progress, loop->settings))
        return STOP_EARLY;
    if (loop->orders.signal)
        return loop->orders.signal == SIGUSR1 ? STOP_PAUSED : STOP_INTERRUPTED;
    return loop->orders.out_of_time ||
                   (limit.unit > SPAN_SECONDS && loop->step >= span_steps(limit, loop->length))
               ? STOP_PAUSED
               : STOP_NONE;
}

static bool run_steps(Loop *loop, Stop *reason) {
    const int64_t validate_every = span_steps(loop->settings->validate_every, loop->length);
    *reason = STOP_COMPLETED;
    if (loop->step > loop->length.steps) // a resume asked for less than is done, and nothing is changed
        return true;
    if (!loop_confer(loop, clock_seconds(), false, false) || !do_what_is_due(loop, validate_every, false))
        return false;
    while ((*reason = reason_to_stop(loop, validate_every)) == STOP_NONE) {
        if (!engine_step(loop->engine, loop->train_loader, loop->step))
            return loop_save_after_failure(loop, false);
        loop->step++;
        loop->unsaved = true;
        double now = clock_seconds();
        loop_tick(loop, now, 0);
        if (!loop_confer(loop, now, timer_is_due(&loop->report, loop->step, now),
                         timer_is_due(&loop->checkpoint, loop->step, now)) ||
            !do_what_is_due(loop, validate_every, true))
            return false;
    }
    // A signal may be a scheduler's last warning, so then the save comes first.
    if (loop->orders.signal && loop->unsaved && !loop_save(loop))
        return false;
    ranks_watch(loop->engine->ranks, loop->settings->rank_timeout.amount, false);
    return loop_finish_background(loop, *reason != STOP_INTERRUPTED) &&
           loop_confer(loop, 0, false, loop->unsaved || loop->has_unsaved_row) &&
           (!loop->orders.saves || loop_save(loop));
}

static bool open_loop(Loop *loop, Pool *pool) {
    const Training *job = loop->job;
    Engine *engine = loop->engine;
    const double *scaler = loop->progress.scaler;
    int64_t classes = engine->dataset->preprocessing.classes.count;
    LoaderJob remaining = job->plan->train;
    remaining.steps.begin = loop->step;
    return (!ranks_leads(engine->ranks) || (loop->log = run_log_open(job->folder->path, job->config_text,
                                                                     classes > 0, loop->progress.logs))) &&
           (loop->all_orders = POOL_NEW(pool, Orders, engine->ranks->count)) &&
           (!engine->counts_confusion || (loop->confusion = POOL_NEW(pool, int64_t, classes * classes))) &&
           (scaler[SCALER_SCALE] <= 0 ||
            engine_write_scaler(engine,
                                (float[]){(float)scaler[SCALER_SCALE], (float)scaler[SCALER_GOOD_STEPS]})) &&
           (loop->train_loader = loader_start(engine->backend, &remaining)) &&
           (!job->plan->val.split || (loop->val_loader = loader_start(engine->backend, &job->plan->val)));
}

static void explain_divergence(const Loop *loop) {
    error_prepend("training diverged by step %s: ", format_count(loop->step).text);
    error_append(". Try a lower optimizer.lr ('trainer lr-find' suggests one), a schedule with warmup, or "
                 "optimizer.clip_norm");
    if (loop->saved_step > 0 && loop->log)
        error_append(". %s is from step %s", loop->job->folder->last, format_count(loop->saved_step).text);
}

bool train(const Training *training, int *interrupted_by) {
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
                 .stretch_waited = engine->ranks->waited,
                 .saved_at = now,
                 .save_seconds = assumed_sync_seconds +
                                 3 * (double)engine->bytes[STORAGE_PARAMETERS] / assumed_bytes_per_second,
                 .unsaved = training->progress.step == 0};
    Pool pool = {0};
    Stop reason = STOP_NONE;
    loop.report = timer_start(loop.settings->report.every, loop.length, now);
    loop.checkpoint = timer_start(loop.settings->checkpoint.every, loop.length, now);
    bool ok = ranks_agree(engine->ranks, open_loop(&loop, &pool));
    ranks_watch(engine->ranks, loop.settings->rank_timeout.amount, ok);
    ok = ok && loop_publish(&loop, start_event(training, loop.step)) && run_steps(&loop, &reason);
    if (loop.diverged)
        explain_divergence(&loop);
    if (ok || loop.diverged)
        ok = loop_publish_done(&loop, loop.diverged ? STOP_DIVERGED : reason) && ok;
    *interrupted_by = reason == STOP_INTERRUPTED ? loop.orders.signal : 0;
    loader_stop(loop.train_loader);
    loader_stop(loop.val_loader);
    run_log_close(loop.log);
    pool_free(&pool);
    return ok;
}
