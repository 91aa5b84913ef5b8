#include "tests/cudasim/timing.h"

#include "tests/cudasim/device.h"

#include <math.h>

enum { USUAL_NANOSECONDS = 3000, SPREAD = 100 };

static uint64_t nanoseconds = USUAL_NANOSECONDS;

uint64_t timing_of_piece(void) {
    return nanoseconds;
}

// One draw for a whole stretch, because a draw for each piece would average out over a tuner's repeats.
void timing_begin_stretch(void) {
    static uint64_t stretches;
    if (!settings()->timing_seed)
        return;
    // Devices differ, so that ranks which each chose for themselves would disagree.
    uint64_t draw = ++stretches * MAX_DEVICES + (uint64_t)device_current();
    double fraction = random_bits(settings()->timing_seed, draw) * 0x1p-32;
    nanoseconds = (uint64_t)(USUAL_NANOSECONDS * pow(SPREAD, fraction - 0.5));
}
