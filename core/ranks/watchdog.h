// A thread on every rank that tells ranks 0 and 1 how its own is doing. Those two end a job that is stuck.
#pragma once

#include "core/base/pool.h"
#include "core/ranks/transport.h"

typedef struct {
    char host[64];
    uint64_t cores; // a hash of the affinity mask
} RankPlace;

// What a rank's main thread shows of its progress.
typedef struct {
    _Atomic int64_t exchanges;
    atomic_bool waiting;
} RankActivity;

// All that it points to outlives the watchdog.
typedef struct {
    Transport *transport;
    int rank, count;
    const RankPlace *places; // of every rank
    const RankActivity *activity;
} Watched;

typedef struct Watchdog Watchdog;

Watchdog *watchdog_start(Pool *pool, const Watched *ranks, void (*on_loss)(void));
void watchdog_set(Watchdog *watchdog, double seconds, bool training);

// Passes this thread's error to rank 0, and waits to be ended by it.
_Noreturn void watchdog_report_failure(Watchdog *watchdog);

void watchdog_stop(Watchdog *watchdog); // takes NULL too
