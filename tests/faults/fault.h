// The shim counts the program's calls of each kind. At the chosen one, it fails the call or kills the run.
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "core/base/common.h"

// Starts the definition of a function that the linker puts in the place of `name`, for the program alone.
#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

// A free that fails is a leak, which shows that leaks are seen.
typedef enum { KIND_ALLOCATION, KIND_WRITE, KIND_SYNC, KIND_RENAME, KIND_FREE, KIND_COUNT } Kind;

typedef enum { FAILS_ONCE, FAILS_ONWARD, KILLS, TRACES, EFFECT_COUNT } Effect;

enum { MOST_FRAMES = 24, MOST_TRACED = 1 << 15 };

// One run of the program. It lies in shared memory, so that the server can read it even after a kill.
typedef struct {
    Kind kind;
    Effect effect;
    int at; // from 1; 0 leaves the run undisturbed

    atomic_int counts[KIND_COUNT];
    char call[16], target[PATH_MAX]; // what met the fault
    void *frames[MOST_FRAMES];
    int frame_count;
    int leaked_blocks, leaked_descriptors;
    void *leaker; // where the first of those blocks was allocated
} Trial;

// With the effect TRACES, nothing fails. Each call of the kind leaves a hash of its callers here instead.
extern uint32_t *traced;

// NULL outside the program's main.
extern Trial *trial;

// Counts a call, and says whether it meets the fault. It works on `path`, or else on `descriptor`.
bool fault_is_due(Kind kind, const char *call, const char *path, int descriptor);

// Kills the process, or else sets errno and returns -1.
int fault_strike(int reason);

void memory_find_libraries(void);
void memory_count_leaks(Trial *ended);

// Sends what stdio writes to standard output through the shim.
void disk_take_stdout(void);
