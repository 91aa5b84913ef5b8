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
    bool (*broadcast)(Transport *transport, int sender, void *data, int64_t bytes);
    // Of floats or doubles, in the order of the ranks, so that every rank and run gets the same bits.
    bool (*sum)(Transport *transport, void *values, int64_t count, bool doubles);

    // In place, on values that are one share for each rank. The sums are in the same order as those above.
    bool (*reduce_scatter)(Transport *transport, float *values, int64_t share_count);
    bool (*all_gather)(Transport *transport, void *values, int64_t share_bytes);

    // These two may be called during an exchange, from another thread, and never wait. Statuses need only
    // reach ranks 0 and 1.
    void (*share_status)(Transport *transport, const RankStatus *own, RankStatus *all);
    void (*abort)(Transport *transport, int exit_status); // ends every rank

    void (*close)(Transport *transport);
};

// Between two looks at an exchange that began at `start`. A short wait is common, and sleeping would add to
// it. A long one looks less and less often, because each look takes time from whatever shares the core.
static inline void transport_pause(const Transport *transport, double start) {
    const double short_wait = 5e-3, longest_sleep = 2e-3, waited = clock_seconds() - start;
    const double sleep = transport->unhurried ? 1e-4 + waited / 4 : waited / 32;
    if (!transport->unhurried && waited < short_wait)
        sched_yield();
    else
        nanosleep(&(struct timespec){0, (long)(1e9 * (sleep < longest_sleep ? sleep : longest_sleep))}, NULL);
}

static inline void transport_add(void *restrict sums, const void *restrict terms, Range part, bool doubles) {
    for (int64_t i = part.begin; doubles && i < part.end; i++)
        ((double *)sums)[i] += ((const double *)terms)[i];
    for (int64_t i = part.begin; !doubles && i < part.end; i++)
        ((float *)sums)[i] += ((const float *)terms)[i];
}
