// What loop.c, which decides what happens when, shares with loop_work.c, which does it.
#pragma once

#include "core/train/loop.h"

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
    const Training *job;
    Engine *engine;
    const Settings *settings;
    RunLength length;
    Loader *train_loader, *val_loader;
    RunLog *log; // NULL except on the leading rank
    Progress progress;
    int64_t step, saved_step;
    double started, earlier_seconds;
    double stretch_start,
        stretch_waited; // the clock and the ranks' waiting, as of the training that is not tallied yet
    double saved_at, save_seconds; // when `last` was saved, and how long that takes
    double next_tick;
    double utilization, busy_seconds, sampled_seconds; // of the GPU: its latest reading, and the sums of all
    Timer report, checkpoint;
    Orders orders, *all_orders;
    int64_t *confusion;     // NULL where it is not counted
    bool diverged, unsaved; // `unsaved` is the same on all ranks
    bool has_unsaved_row;   // from the background, which the next resume would cut from the log
} Loop;

// Replaces `loop->orders` with what the ranks agree on, given this one's wishes.
bool loop_confer(Loop *loop, double now, bool reports, bool saves);

void loop_tick(Loop *loop, double now, double validated);
bool loop_publish(Loop *loop, Event event);
bool loop_publish_done(Loop *loop, Stop reason);
bool loop_report_progress(Loop *loop);
bool loop_report_background(Loop *loop);

// Reports the last snapshot, if it is finished or `waits` is set.
bool loop_finish_background(Loop *loop, bool waits);

// Validates, reports the epoch, or both. A signal cuts a validation short, and then neither has happened.
bool loop_take_stock(Loop *loop, bool validates, bool ends_epoch);

bool loop_save(Loop *loop);

// Keeps the error, and returns false.
bool loop_save_after_failure(Loop *loop, bool validating);
