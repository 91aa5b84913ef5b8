// What this process may use of the machine.
#pragma once

#include "core/base/text.h"

// The CPUs in the affinity mask, capped by the cgroup's quota and by OMP_NUM_THREADS.
int machine_threads(void);

// Installed memory, capped by the cgroup's limit.
int64_t machine_memory(void);

ShortText machine_processor(void);
