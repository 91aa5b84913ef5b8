// What this process may use of the machine.
#pragma once

#include "core/base/text.h"

// The CPUs in the affinity mask, capped by the cgroup's quota and by OMP_NUM_THREADS.
int machine_threads_shared(int sharers); // among that many processes

static inline int machine_threads(void) {
    return machine_threads_shared(1);
}

// What could be had without swapping, within the limits of the cgroup and of ulimit.
int64_t machine_free_memory(void);

ShortText machine_processor(void);
