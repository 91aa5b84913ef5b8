#include "tests/faults/fault.h"

#include <errno.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

Trial *trial;
uint32_t *traced;

// Only the offsets within pages count, since they are the same wherever the code is loaded.
static uint32_t hash_callers(void) {
    void *frames[12];
    uint32_t hash = 0;
    for (int count = backtrace(frames, COUNT_OF(frames)); count-- > 0;)
        hash = hash * 16777619 + (uint32_t)((uintptr_t)frames[count] % 4096);
    return hash;
}

static void record(const char *call, const char *path, int descriptor) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    snprintf(trial->call, sizeof trial->call, "%s", call);
    if (path || readlink(link, trial->target, sizeof trial->target - 1) < 0)
        snprintf(trial->target, sizeof trial->target, "%s", path ? path : "");
    trial->frame_count = backtrace(trial->frames, MOST_FRAMES);
}

bool fault_is_due(Kind kind, const char *call, const char *path, int descriptor) {
    int number = trial ? ++trial->counts[kind] : 0;
    if (!trial || kind != trial->kind)
        return false;
    if (trial->effect == TRACES && number <= MOST_TRACED)
        traced[number - 1] = hash_callers();
    if (number == trial->at)
        record(call, path, descriptor);
    return trial->effect == FAILS_ONWARD ? number >= trial->at : number == trial->at;
}

int fault_strike(int reason) {
    if (trial->effect == KILLS)
        raise(SIGKILL);
    errno = reason;
    return -1;
}

// The program's clocks stand still. So the Nth call is the same one in every run, and whole files, with the
// times that they record, can be compared byte for byte.
enum { FROZEN_SECONDS = 1000000000 };

WRAP(int, clock_gettime, (clockid_t clock, struct timespec *now)) {
    (void)clock;
    *now = (struct timespec){FROZEN_SECONDS};
    return 0;
}

WRAP(int, nanosleep, (const struct timespec *wait, struct timespec *rest)) {
    (void)wait;
    (void)rest;
    return 0;
}

WRAP(time_t, time, (time_t * now)) {
    return now ? *now = FROZEN_SECONDS : FROZEN_SECONDS;
}
