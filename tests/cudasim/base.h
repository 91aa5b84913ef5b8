// What every part of the simulator uses: its settings, its randomness and its ways to report.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { MAX_DEVICES = 16 };

// As bytes of any floating-point type, a NaN.
enum { POISON = 0xff };

typedef struct {
    int devices;
    int arch; // 90 is compute capability 9.0
    size_t memory;
    uint64_t pinning_fails_at;
    uint64_t seed, timing_seed, fault_at, link_fault_at;
    int fault_device; // or MAX_DEVICES for all
    bool skip_work;
} Settings;

// Read from the environment at the first call.
const Settings *settings(void);

static inline bool faults_apply_to(int device) {
    return settings()->fault_device == MAX_DEVICES || settings()->fault_device == device;
}

// One thread at a time is in the simulator. This lets it in, again if need be, until the block ends.
#define LOCK() __attribute__((cleanup(unlock_simulator), unused)) const bool locked = lock_simulator()
bool lock_simulator(void);
void unlock_simulator(const bool *locked);

uint32_t random_bits(uint64_t seed, uint64_t draw);

// The next draw from CUDASIM_SEED.
uint32_t random_below(uint32_t limit);

// The program did something that real CUDA would punish only sometimes, or silently.
_Noreturn void violation(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Every exported function starts with one of these. They lock, write the trace, and name the call for
// messages.
#define TRACE() TRACE_WITH(NULL)
#define TRACE_WITH(...) \
    LOCK();             \
    trace_call(__func__, __VA_ARGS__)
void trace_call(const char *function, const char *format, ...) __attribute__((format(printf, 2, 3)));
void name_call(const char *function); // for checks that must precede the call's line
void trace_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *current_call(void);

// Zeroed, aligned to a cache line, and never NULL.
void *allocate(size_t bytes);

static inline size_t round_up(size_t value, size_t unit) {
    return (value + unit - 1) / unit * unit;
}

static inline int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}
