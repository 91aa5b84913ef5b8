#include "core/train/loop.h"

#include <signal.h>

#include "core/base/file_watch.h"
#include "core/base/notice.h"
#include "core/base/text_buffer.h"
#include "core/engine/state.h"
#include "core/report/diagnostics.h"
#include "core/store/carried.h"
#include "core/train/intake.h"
#include "core/train/plan_notes.h"
#include "core/train/run_events.h"

// Something that falls due every so many steps or seconds.
typedef struct {
    int64_t steps;
    double seconds, due;
} Timer;

// All that follows from a clock or a signal, which the ranks must take from one another.
typedef struct {
    int signal;
    bool out_of_time, reports, saves;
} Orders;

typedef struct {
    const Training *training;
    Engine *engine;
    const Settings *settings;
    RunLength length;
    Loader *train_loader, *val_loader;
    Intake intake;
    int64_t granted; // under a plateau, the next validation, which decides the rate of the steps after it
    double waited_for_files; // since the sums were last collected
    RunLog *log;             // NULL except on the leading rank
    Progress progress;
    int64_t step, saved_step;
    double started, earlier_seconds;
    double stretch_start,
        stretch_waited; // the clock and the ranks' waiting, as of the training that is not in a period yet
    double saved_at, save_seconds; // when `last` was saved, and how long that takes
    double next_tick;
    double utilization, busy_seconds, sampled_seconds; // of the GPU: its latest reading, and the sums of all
    Timer report, checkpoint;
    Orders orders, *all_orders;
    bool diverged, unsaved; // `unsaved` is the same on all ranks
    bool has_unsaved_row;   // from the background, which the next resume would cut from the log
} Loop;

// Replaces `loop->orders` with what the ranks agree on, given this one's wishes. Rank 0's clock counts for
// all, and any rank's signal.
static bool agree_on_orders(Loop *loop, double now, bool reports, bool saves) {
    Ranks *ranks = loop->engine->ranks;
    Span limit = loop->training->stop_after;
    loop->orders =
        (Orders){*loop->training->signal, limit.unit == SPAN_SECONDS && now - loop->started >= limit.amount,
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

static double run_seconds(const Loop *loop) {
    return loop->earlier_seconds + clock_seconds() - loop->started;
}

// Losses are sums over all ranks, so all see this at once.
static bool diverge(Loop *loop, const char *what) {
    loop->diverged = true;
    return ranks_agree(loop->engine->ranks, fail("the %s is no longer finite", what));
}

static bool has_finite_losses(const Sums *sums) {
    double total = 0;
    for (int i = 0; i < MOST_OUTPUTS; i++)
        total += sums->of[i][SUM_LOSS];
    return isfinite(total);
}

// The time since the sums were last collected was not training, and goes to `account` instead.
static void end_pause(Loop *loop, double *account) {
    double now = clock_seconds();
    *account += now - loop->stretch_start;
    loop->stretch_start = now;
    loop->stretch_waited = loop->engine->ranks->waited;
}

static bool explain_changed_data(const Loop *loop) {
    error_append(", so what was learned since the last save is dropped. ");
    if (loop->saved_step > 0)
        error_append("With the data as it was, --resume goes on from step %s. ",
                     format_count(loop->saved_step).text);
    error_append("To replace a file under a run, write it under another name and rename it");
    return false;
}

// Comes before all that is reported or saved. Each rank may have a copy of the data to itself.
static bool check_files(const Loop *loop) {
    return ranks_agree(loop->engine->ranks, folder_claim_check(&loop->training->folder->claim) &&
                                                (file_watch_check() || explain_changed_data(loop)));
}

// Moves the device's sums into the epoch's and the interval's.
static bool collect_sums(Loop *loop) {
    Engine *engine = loop->engine;
    Progress *progress = &loop->progress;
    Sums sums;
    float scaler[SCALER_COUNT] = {0};
    if (!engine_take_sums(engine, &sums) || !check_files(loop) ||
        (scales_loss(engine->backend) && !engine_read_scaler(engine, scaler)))
        return false;
    if (engine->backend->utilization && sums_samples(&sums) > 0)
        loop->utilization = engine->backend->utilization(engine->backend);
    for (int i = 0; scales_loss(engine->backend) && i < SCALER_COUNT; i++)
        progress->scaler[i] = scaler[i];
    double waited = loader_take_wait(loop->train_loader) + loop->waited_for_files, seconds = 0;
    loop->waited_for_files = 0;
    progress->spent.data_wait += waited;
    progress->spent.communication += engine->ranks->waited - loop->stretch_waited;
    end_pause(loop, &seconds);
    loop->busy_seconds += loop->utilization * seconds;
    loop->sampled_seconds += seconds;
    for (Period **period = (Period *[]){&progress->epoch, &progress->interval, NULL}; *period; period++) {
        sums_add(&(*period)->sums, &sums);
        (*period)->seconds += seconds;
        (*period)->data_wait += waited;
    }
    return has_finite_losses(&sums) || diverge(loop, "training loss");
}

static Moment moment_of(const Loop *loop) {
    return (Moment){loop->step, run_seconds(loop), loop->utilization, loop->progress.scaler[SCALER_SCALE]};
}

// An event about a period, which then starts again from nothing.
static Event close_period(const Loop *loop, const char *name, Period *period) {
    Event event = period_event(loop->training, name, period, moment_of(loop));
    *period = (Period){0};
    return event;
}

static bool publish(Loop *loop, Event event) {
    if (loop->log && (event.broken || run_log_add(loop->log, event.fields)))
        return event_send(event, loop->training->display);
    json_decref(event.fields);
    return !loop->log;
}

static bool publish_done(Loop *loop, Stop reason) {
    loop->progress.step = (double)loop->step;
    loop->progress.seconds = run_seconds(loop);
    return !loop->log ||
           publish(loop, done_event(loop->training, reason, &loop->progress, run_log_history(loop->log),
                                    loop->busy_seconds / loop->sampled_seconds));
}

static bool report_background(Loop *loop) {
    Background *background = loop->training->background;
    Totals totals;
    int64_t step = 0;
    if (background)
        background_take(background, &step, &totals);
    if (!step)
        return true;
    Event event = validation_event(loop->training, background_device(background),
                                   (Moment){step, run_seconds(loop)}, true);
    event_add_validation(&event, &loop->engine->network.scores, &totals);
    loop->has_unsaved_row = true;
    return publish(loop, event);
}

static bool report_progress(Loop *loop) {
    if (!collect_sums(loop) || !publish(loop, close_period(loop, "progress", &loop->progress.interval)))
        return false;
    if (!loop->training->background)
        return true;
    bool ok = report_background(loop) && background_offer(loop->training->background, loop->step);
    end_pause(loop, &loop->progress.spent.validation);
    return ok;
}

// Reports the last snapshot, if it is finished or `waits` is set.
static bool finish_background(Loop *loop, bool waits) {
    if (!collect_sums(loop))
        return false;
    if (waits && loop->training->background) {
        background_wait(loop->training->background);
        end_pause(loop, &loop->progress.spent.validation);
    }
    return report_background(loop);
}

static void show_tick(Loop *loop, double now, double validated) {
    const double tick_seconds = 0.1;
    Sink *display = loop->training->display;
    if (now < loop->next_tick || !loop->log || !display->tick)
        return;
    loop->next_tick = now + tick_seconds;
    display->tick(display, &(Tick){loop->step, loop->length.steps, loop->length.steps_per_epoch,
                                   loop->settings->batch_size, validated});
}

// Without `progress`, only the weights that are validated. All ranks call it, since each may have a share.
static bool save_as(Loop *loop, const char *path, const Progress *progress) {
    const Training *training = loop->training;
    return state_serve(loop->engine,
                       !loop->log || checkpoint_save(loop->engine, &training->folder->claim, path,
                                                     &training->provenance, progress, &loop->diverged));
}

static bool save_last(Loop *loop) {
    const Engine *engine = loop->engine;
    Progress *progress = &loop->progress;
    if (!collect_sums(loop) || !carried_gather(loop->engine, &loop->training->plan->train.batching) ||
        (loop->log && !run_log_sync(loop->log, &progress->logs)))
        return false;
    double start = loop->stretch_start;
    progress->step = (double)loop->step;
    progress->seconds = run_seconds(loop);
    progress->planned_steps = (double)loop->training->plan->schedule.length.steps;
    progress->val_samples = (double)loop->training->plan->dataset->val.count;
    progress->threads = engine->backend->threads;
    progress->gpu = engine->backend->gpu;
    progress->micro_batch = loop->training->plan->train.batching.micro_batch;
    progress->ranks = ranks_count(engine->ranks);
    if (loop->intake.inflow) {
        progress->follow.arrived = (double)loop->intake.inflow->arrived;
        progress->follow.latest = (double)loop->intake.inflow->latest;
    }
    if (!progress->precision) // a spell on a device that lacks it changes nothing
        progress->precision = 1 + (loop->settings->precision == PRECISION_AUTO ? engine->backend->precision
                                                                               : loop->settings->precision);
    if (!save_as(loop, loop->training->folder->last, progress))
        return false;
    end_pause(loop, &progress->spent.saving);
    loop->saved_step = loop->step;
    loop->unsaved = loop->has_unsaved_row = false;
    loop->saved_at = loop->stretch_start;
    loop->save_seconds = loop->saved_at - start;
    return true;
}

// Keeps the error, and returns false. Data that cannot be read need not cost the steps so far. After a fault
// of the device, the save fails as it reads, and so leaves the last checkpoint alone. Other ranks would not
// know to take part.
static bool save_after_failure(Loop *loop, bool validating) {
    Error cause = *error_last();
    if (!file_watch_check()) // which is then the likely cause
        return explain_changed_data(loop);
    bool saved = ranks_count(loop->engine->ranks) == 1 && !loop->engine->mid_step &&
                 loop->step > loop->saved_step &&
                 (!validating || engine_take_totals(loop->engine, &(Totals){0})) && save_last(loop);
    *error_last() = cause;
    if (saved)
        error_append(". The run so far is saved, and --resume goes on from step %s",
                     format_count(loop->step).text);
    return false;
}

// Each rank's batch norms have seen only its own samples, and rank 0's are the ones that are saved.
static bool validate(Loop *loop, Totals *totals, bool *whole) {
    Engine *engine = loop->engine;
    int64_t steps = batching_steps(&loop->training->plan->val.batching), step = 0;
    if (!engine_share(engine, engine_validated(engine, STORAGE_STATISTICS)))
        return false;
    for (; step < steps && !loop->orders.signal; step++) {
        if (!engine_step(engine, loop->val_loader, step))
            return save_after_failure(loop, true);
        double now = clock_seconds();
        show_tick(loop, now, (double)(step + 1) / (double)steps);
        if (!agree_on_orders(loop, now, false, false))
            return false;
    }
    *whole = step == steps;
    return engine_take_totals(engine, totals) && check_files(loop) &&
           (has_finite_losses(&totals->sums) || diverge(loop, "validation loss"));
}

// A score that is not defined, such as the AUC of one class, cannot tell the checkpoints apart, so the latest
// counts as a gain.
static double gain(const Score *score, double value, double before) {
    return isnan(value) || isnan(before) ? INFINITY : score->metric->rises ? value - before : before - value;
}

// Enters a full validation, whose step becomes `best_step` if it is the best so far.
static void enter_validation(Loop *loop, const Totals *totals) {
    TrainingPlan *plan = loop->training->plan;
    const Scores *scores = &loop->engine->network.scores;
    const double value = score_value(scores, plan->monitored, totals),
                 watched = score_value(scores, plan->watched, totals);
    Progress *progress = &loop->progress;
    const bool is_first = progress->best_step == 0;
    if (is_first && (isnan(value) || isnan(watched)))
        note("val_%s is not defined on the validation samples, which may all be alike, so every validation "
             "counts as a gain",
             (isnan(value) ? plan->monitored : plan->watched)->name);
    progress->validated_step = (double)loop->step;
    if (is_first || gain(plan->monitored, value, progress->best) > 0) {
        progress->best = value;
        progress->best_step = (double)loop->step;
    }
    // The last layers soon learn all that they can alone, which says nothing of what a thaw will bring.
    const bool counts = !schedule_thaws(&plan->schedule) || loop->step > plan->schedule.frozen_steps;
    progress->misses += counts;
    if (is_first || gain(plan->watched, watched, progress->watched) > loop->settings->early_stop.min_delta) {
        progress->watched = watched;
        progress->misses = 0;
    }
    if (loop->settings->schedule.type != SCHEDULE_PLATEAU)
        return;
    plateau_enter(&plan->schedule, loop->step, value,
                  is_first || !counts ? NAN : gain(plan->monitored, value, progress->plateau.best));
    progress->plateau = plan->schedule.plateau;
}

// Gives the page its sections on the best checkpoint: from that one's validation or, without `totals`, from
// the reviewer.
static bool log_best(const Loop *loop, const Totals *totals) {
    const Reviewer *reviewer = &loop->training->reviewer;
    const int64_t step = (int64_t)loop->progress.best_step;
    const ShortText caption = format_short("validation at step %s", format_count(step).text);
    Pool pool = {0};
    TextBuffer buffer;
    if (!text_buffer_open(&buffer, &pool))
        return false;
    if (totals)
        diagnostics_write(buffer.stream, &loop->engine->network.heads, totals, caption.text);
    bool ok = totals || reviewer->write(reviewer->context, buffer.stream, caption.text);
    const char *sections = text_buffer_close(&buffer);
    ok = ok && sections && run_log_best(loop->log, sections, step);
    pool_free(&pool);
    return ok;
}

// `best` is saved before `last` records it, so a kill between the two only repeats the work.
static bool record_validation(Loop *loop, const Totals *totals) {
    enter_validation(loop, totals);
    const bool ok =
        loop->progress.best_step != (double)loop->step ||
        ((!loop->log || log_best(loop, totals)) && save_as(loop, loop->training->folder->best, NULL));
    end_pause(loop, &loop->progress.spent.saving);
    return ok;
}

// Validates, reports the epoch, or both. A signal cuts a validation short, and then neither has happened.
static bool validate_and_report(Loop *loop, bool validates, bool ends_epoch) {
    Totals totals = {0};
    if (!collect_sums(loop))
        return false;
    if (validates) {
        bool whole = true;
        // With `last` saved before the first `best`, no kill can leave a `best` that a resume would
        // overwrite.
        if (loop->saved_step == 0 && !save_last(loop))
            return false;
        if (!validate(loop, &totals, &whole))
            return false;
        end_pause(loop, &loop->progress.spent.validation);
        if (!whole)
            return true;
        if (!record_validation(loop, &totals))
            return false;
    }
    Event event = ends_epoch
                      ? close_period(loop, "epoch", &loop->progress.epoch)
                      : validation_event(loop->training, loop->engine->backend->name, moment_of(loop), false);
    if (ends_epoch) // or the next interval would reach back past this row, and look like a spike beside it
        loop->progress.interval = (Period){0};
    if (validates) {
        event_add_validation(&event, &loop->engine->network.scores, &totals);
        event_flag(&event, "best", loop->progress.best_step == (double)loop->step);
    }
    loop->unsaved = true;
    bool ok = publish(loop, event);
    end_pause(loop, &loop->progress.spent.saving);
    return ok;
}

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

// What is due follows from the step and the progress alone, so a resume finishes what a signal cut short.
static bool validation_is_due(const Loop *loop, int64_t every) {
    return loop->val_loader && (loop->step % every == 0 || loop->step >= loop->length.steps) &&
           loop->progress.validated_step < (double)loop->step;
}

static bool epoch_is_due(const Loop *loop, bool just_stepped) {
    return (loop->step % loop->length.steps_per_epoch == 0 || loop->step >= loop->length.steps) &&
           (just_stepped || sums_samples(&loop->progress.epoch.sums) > 0);
}

static bool do_what_is_due(Loop *loop, int64_t validate_every, bool just_stepped) {
    enum { CHEAP_SAVE = 20 }; // times a save fits into the work that it protects
    bool saves = loop->orders.saves, validates = validation_is_due(loop, validate_every),
         ends_epoch = epoch_is_due(loop, just_stepped);
    if (loop->orders.reports ? !report_progress(loop)
                             : loop->training->background && !report_background(loop))
        return false;
    if (validates || ends_epoch) {
        if (!validate_and_report(loop, validates, ends_epoch))
            return false;
        double now = clock_seconds();
        if (!agree_on_orders(loop, now, false, now - loop->saved_at >= CHEAP_SAVE * loop->save_seconds))
            return false;
        saves |= loop->orders.saves;
    }
    return !saves || !loop->unsaved || save_last(loop);
}

static Stop reason_to_stop(const Loop *loop, int64_t validate_every) {
    Span limit = loop->training->stop_after;
    if (loop->step >= loop->length.steps && !epoch_is_due(loop, false) &&
        !validation_is_due(loop, validate_every))
        return STOP_COMPLETED;
    if (loop->settings->early_stop.patience && loop->progress.misses >= loop->settings->early_stop.patience)
        return STOP_EARLY;
    if (loop->orders.signal)
        return loop->orders.signal == SIGUSR1 ? STOP_PAUSED : STOP_INTERRUPTED;
    return loop->orders.out_of_time ||
                   (limit.unit > SPAN_SECONDS && loop->step >= span_steps(limit, loop->length))
               ? STOP_PAUSED
               : STOP_NONE;
}

// A run that is kept waiting saves what it has, since whoever makes the files may be waiting for that.
static bool look_for_files(Loop *loop) {
    const double idle_seconds = 1, start = clock_seconds(), exchanging = loop->engine->ranks->waited;
    if (!intake_begin_round(&loop->intake))
        return save_after_failure(loop, false);
    const double now = clock_seconds();
    loop->waited_for_files += now - start - (loop->engine->ranks->waited - exchanging);
    if (!intake_is_due(&loop->intake, loop->step))
        return true;
    return agree_on_orders(loop, now, false, intake_waited(&loop->intake) > idle_seconds) &&
           (!loop->orders.saves || !loop->unsaved || save_last(loop));
}

static bool run_steps(Loop *loop, Stop *reason) {
    const int64_t validate_every = max64(1, span_steps(loop->settings->validate_every, loop->length));
    *reason = STOP_COMPLETED;
    if (loop->step > loop->length.steps) // a resume asked for less than is done, and nothing is changed
        return true;
    if (!agree_on_orders(loop, clock_seconds(), false, false) || !do_what_is_due(loop, validate_every, false))
        return false;
    while ((*reason = reason_to_stop(loop, validate_every)) == STOP_NONE) {
        if (intake_is_due(&loop->intake, loop->step)) {
            if (!look_for_files(loop))
                return false;
            continue;
        }
        if (loop->settings->schedule.type == SCHEDULE_PLATEAU && loop->step >= loop->granted)
            loader_grant(loop->train_loader, loop->granted = round_up(loop->step + 1, validate_every));
        if (!engine_step(loop->engine, loop->train_loader, loop->step))
            return save_after_failure(loop, false);
        loop->step++;
        loop->unsaved = true;
        double now = clock_seconds();
        show_tick(loop, now, 0);
        if (!agree_on_orders(loop, now, timer_is_due(&loop->report, loop->step, now),
                             timer_is_due(&loop->checkpoint, loop->step, now)) ||
            !do_what_is_due(loop, validate_every, true))
            return false;
    }
    // A signal may be a scheduler's last warning, so then the save comes first.
    if (loop->orders.signal && loop->unsaved && !save_last(loop))
        return false;
    ranks_watch(loop->engine->ranks, loop->settings->rank_timeout.amount, false);
    return finish_background(loop, *reason != STOP_INTERRUPTED) &&
           agree_on_orders(loop, 0, false, loop->unsaved || loop->has_unsaved_row) &&
           (!loop->orders.saves || save_last(loop));
}

static bool open_log(Loop *loop, Pool *pool) {
    const Scores *scores = &loop->engine->network.scores;
    Names columns;
    if (!run_columns(scores, pool, &columns))
        return false;
    loop->log = run_log_open(&(RunLogSetting){.folder = loop->training->folder->path,
                                              .claim = &loop->training->folder->claim,
                                              .config_text = loop->training->provenance.config,
                                              .columns = columns.names,
                                              .column_count = columns.count,
                                              .metrics = scores_to_json(scores, FROM_VALIDATION),
                                              .kept = loop->progress.logs,
                                              .step = loop->step});
    return loop->log != NULL;
}

static bool open_loop(Loop *loop, Pool *pool) {
    TrainingPlan *plan = loop->training->plan;
    Engine *engine = loop->engine;
    const float scaler[SCALER_COUNT] = {(float)loop->progress.scaler[SCALER_SCALE],
                                        (float)loop->progress.scaler[SCALER_GOOD_STEPS]};
    LoaderJob remaining = plan->train;
    remaining.steps.begin = loop->step;
    remaining.awaits_grants = plan->dataset->inflow || loop->settings->schedule.type == SCHEDULE_PLATEAU;
    plan->schedule.plateau = loop->progress.plateau;
    if (ranks_leads(engine->ranks) && !open_log(loop, pool))
        return false;
    if (!(loop->all_orders = POOL_NEW(pool, Orders, engine->ranks->count)))
        return false;
    if (scaler[SCALER_SCALE] > 0 && !engine_write_scaler(engine, scaler))
        return false;
    if (!(loop->train_loader = loader_start(engine->backend, &remaining)))
        return false;
    loop->intake = (Intake){.inflow = plan->dataset->inflow,
                            .loader = loop->train_loader,
                            .ranks = engine->ranks,
                            .granted = loop->step};
    return !plan->val.split || (loop->val_loader = loader_start(engine->backend, &plan->val));
}

static void stop_loaders(Loop *loop) {
    loader_stop(loop->train_loader);
    loader_stop(loop->val_loader);
    loop->train_loader = loop->val_loader = NULL;
}

// The run is saved by now, so whatever goes wrong here costs only a part of its page.
static void review_best(Loop *loop) {
    if (!loop->log || !loop->training->reviewer.write || !loop->progress.best_step ||
        run_log_had_ended(loop->log, loop->step))
        return;
    stop_loaders(loop);
    end_pause(loop, &loop->progress.spent.saving);
    if (!log_best(loop, NULL) && !*loop->training->signal)
        note("report.html lacks the worst samples: %s", error_last()->message);
    end_pause(loop, &loop->progress.spent.validation);
}

static void explain_divergence(const Loop *loop) {
    error_prepend("training diverged by step %s: ", format_count(loop->step).text);
    error_append(". Try a lower optimizer.lr ('trainer lr-find' suggests one), a schedule with warmup, or "
                 "optimizer.clip_norm");
    if (loop->saved_step > 0 && loop->log)
        error_append(". %s is from step %s", loop->training->folder->last,
                     format_count(loop->saved_step).text);
}

bool train(const Training *training, RunOutcome *outcome) {
    const double assumed_bytes_per_second = 2e8, assumed_sync_seconds = 0.01; // until a save has been timed
    Engine *engine = training->engine;
    file_watch_begin();
    double now = clock_seconds();
    Loop loop = {.training = training,
                 .engine = engine,
                 .settings = training->plan->settings,
                 .length = training->plan->schedule.length,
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
    ok = ok && publish(&loop, start_event(training, loop.step)) && run_steps(&loop, &reason);
    if (loop.diverged)
        explain_divergence(&loop);
    if (ok && stop_is_end(reason))
        review_best(&loop);
    if (ok || loop.diverged)
        ok = publish_done(&loop, loop.diverged ? STOP_DIVERGED : reason) && ok;
    *outcome = (RunOutcome){reason, reason == STOP_INTERRUPTED ? loop.orders.signal : 0};
    stop_loaders(&loop);
    run_log_close(loop.log);
    pool_free(&pool);
    return ok;
}
