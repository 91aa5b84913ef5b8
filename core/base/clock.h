#pragma once

#include <time.h>

// Seconds on a clock that never jumps; only differences mean anything.
static inline double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
