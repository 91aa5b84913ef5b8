// Decides when queued work runs. Each stream has a queue, and all order is kept in vector clocks: an event
// is a copy of its stream's clock, and waiting for it merges that copy into the waiter's.
#pragma once

#include "tests/cudasim/device.h"
#include "tests/cudasim/work.h"

enum { MAX_QUEUES = 32 };

// How many entries of each queue come before some moment.
typedef struct {
    uint64_t ticks[MAX_QUEUES];
    uint64_t time; // by the model clock, in nanoseconds; within a capture, in pieces of work
} Clock;

void clock_merge(Clock *clock, const Clock *other);
bool clock_covers(const Clock *clock, const Clock *other);

int schedule_open_queue(void);
void schedule_close_queue(int queue); // its work still runs

// Queues a chain, taking the caller's reference, to run after `clock`, which is moved past it.
void schedule_submit(int queue, Clock *clock, Work *chain);

// The time of an event that is recorded now, after `clock`: no earlier than the host's last wait ended.
uint64_t schedule_time_after(const Clock *clock);
bool schedule_has_reached(const Clock *moment);

// The host waits. These return the sticky error, if there is one by then.
cudaError_t schedule_wait_for(const Clock *moment);
cudaError_t schedule_wait_for_all(void);

// Runs all that is queued, without the host learning of it.
void schedule_run_unobserved(void);

// The work that is running will never end. From then on, a call that may wait is a violation.
void schedule_stall(void);
void schedule_forbid_endless_wait(void);

// The host asks, and is often told cudaErrorNotReady; but not for ever.
cudaError_t schedule_poll(const Clock *moment);
