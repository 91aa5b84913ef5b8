// What this process may use of the machine.
#pragma once

#include "core/base/text.h"

// The tightest limits of this process's cgroups and those above them; infinite where there is none.
typedef struct {
    double cpus, bytes; // less the bytes in use
} CgroupRoom;

// `root` is the folder that holds proc and sys: "" for the real ones.
CgroupRoom machine_cgroup_room(const char *root);

// The CPUs in the affinity mask, capped by the cgroup's quota, by OMP_NUM_THREADS and OMP_THREAD_LIMIT, and
// by the stacks that ulimit has room for.
int machine_threads_shared(int sharers); // among that many processes

static inline int machine_threads(void) {
    return machine_threads_shared(1);
}

// What could be had without swapping, within the limits of the cgroup and of ulimit.
int64_t machine_free_memory(void);

// Under a ulimit, keeps malloc from reserving 64 MB of it for each thread. Call it before any starts.
void machine_spare_addresses(void);

ShortText machine_processor(void);
