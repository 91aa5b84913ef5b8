// How the processes of one job reach each other: MPI, or memory that they share.
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "core/base/clock.h"
#include "core/base/error.h"

// What a rank's watchdog tells the others.
typedef struct {
    int64_t beats;     // grows while the process lives
    int64_t exchanges; // begun so far
    int32_t waiting;   // inside one
    int32_t ended;     // set by the transport: 1 + its exit status, or minus the signal that killed it
    Error failure;     // one that the other ranks know nothing of; its kind is 0 until then
} RankStatus;

// Every rank makes the same exchanges in the same order, one at a time. They wait without a limit.
typedef struct Transport Transport;
struct Transport {
    int rank, count;
    atomic_bool unhurried; // the caller is in the background, so waiting should leave the core to others

    bool (*gather)(Transport *transport, const void *own, int64_t bytes, void *all);
    bool (*broadcast)(Transport *transport, void *data, int64_t bytes); // from rank 0
    // Of floats or doubles. Every rank gets the same bits, and so does every run.
    bool (*sum)(Transport *transport, void *values, int64_t count, bool doubles);

    // These two may be called during an exchange, from another thread, and never wait. Statuses need only
    // reach ranks 0 and 1.
    void (*share_status)(Transport *transport, const RankStatus *own, RankStatus *all);
    void (*abort)(Transport *transport, int exit_status); // ends every rank

    void (*close)(Transport *transport);
};

// Between two looks at an exchange that began at `start`. A short wait is common, and sleeping would add to
// it.
static inline void transport_pause(const Transport *transport, double start) {
    if (!transport->unhurried && clock_seconds() - start < 0.5)
        sched_yield();
    else
        nanosleep(&(struct timespec){0, 200000}, NULL);
}
