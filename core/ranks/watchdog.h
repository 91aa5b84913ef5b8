// A thread on every rank that tells ranks 0 and 1 how its own is doing. Those two end a job that is stuck.
#pragma once

#include "core/ranks/ranks.h"

typedef struct Watchdog Watchdog;

Watchdog *watchdog_start(Ranks *ranks, void (*on_loss)(void));
void watchdog_set(Watchdog *watchdog, double seconds, bool training);

// Passes this thread's error to rank 0, and waits to be ended by it.
_Noreturn void watchdog_report_failure(Watchdog *watchdog);

void watchdog_stop(Watchdog *watchdog); // takes NULL too
