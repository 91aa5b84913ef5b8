// Training data that grows during the run. Its source changes only inside these calls, so no loader may be
// reading it then.
#pragma once

#include "core/base/pool.h"

typedef struct Inflow Inflow;
struct Inflow {
    const char *folder;
    int64_t keep;    // the most samples that the source holds
    double reuse;    // the draws that each sample allows
    int64_t arrived; // samples, since the run began
    int64_t latest;  // when the latest file came, in microseconds on its file system's clock

    // Takes in the files that have come, after waiting up to `seconds` for one. Returns their names, with a
    // slash after each, or NULL after an error.
    const char *(*take)(Inflow *inflow, Pool *pool, double seconds);

    // Takes in the files that another rank has taken.
    bool (*take_named)(Inflow *inflow, const char *names);
};
