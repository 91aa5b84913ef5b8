#include "tests/cudasim/base.h"

#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char call_name[64];
static const char *call_symbol = "";
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

bool lock_simulator(void) {
    return pthread_mutex_lock(&lock) == 0;
}

void unlock_simulator(const bool *locked) {
    if (*locked)
        pthread_mutex_unlock(&lock);
}

static uint64_t number_from(const char *variable, uint64_t fallback, uint64_t limit) {
    const char *text = getenv(variable);
    if (!text || !*text)
        return fallback;
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value > limit)
        violation("%s=%s is not a whole number up to %ju", variable, text, (uintmax_t)limit);
    return value;
}

const Settings *settings(void) {
    static Settings values;
    if (values.arch)
        return &values;
    values = (Settings){
        .devices = (int)number_from("CUDASIM_DEVICES", 1, MAX_DEVICES),
        .arch = (int)number_from("CUDASIM_ARCH", 90, 999),
        .memory = number_from("CUDASIM_MEMORY", (uint64_t)8 << 30, (uint64_t)1 << 40),
        .pinning_fails_at = number_from("CUDASIM_PINNING_FAILS_AT", 0, UINT64_MAX),
        .seed = number_from("CUDASIM_SEED", 0, UINT64_MAX),
        .timing_seed = number_from("CUDASIM_TIMING_SEED", 0, UINT64_MAX),
        .fault_at = number_from("CUDASIM_FAULT_AT", 0, UINT64_MAX),
        .link_fault_at = number_from("CUDASIM_LINK_FAULT_AT", 0, UINT64_MAX),
        .fault_device = (int)number_from("CUDASIM_FAULT_DEVICE", MAX_DEVICES, MAX_DEVICES - 1),
        .skip_work = number_from("CUDASIM_SKIP_WORK", 0, 1),
    };
    int arch = values.arch;
    if (arch != 60 && arch != 61 && arch != 70 && arch != 75 && arch != 80 && arch != 90)
        violation("CUDASIM_ARCH must be 60, 61, 70, 75, 80 or 90");
    return &values;
}

// SplitMix64, whose mixing makes neighbouring seeds unrelated.
uint32_t random_bits(uint64_t seed, uint64_t draw) {
    uint64_t bits = seed + draw * 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return (uint32_t)(bits >> 32);
}

uint32_t random_below(uint32_t limit) {
    static uint64_t draws;
    return (uint32_t)((uint64_t)random_bits(settings()->seed, ++draws) * limit >> 32);
}

void violation(const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "cudasim: %s\n", message);
    abort();
}

static FILE *trace_file(void) {
    static FILE *file;
    static bool looked;
    if (looked)
        return file;
    looked = true;
    const char *path = getenv("CUDASIM_TRACE");
    if (!path || !*path)
        return NULL;
    file = fopen(path, "ae");
    if (!file)
        violation("cannot write CUDASIM_TRACE=%s: %s", path, strerror(errno));
    // The trace of a run that aborts is the one worth reading.
    setvbuf(file, NULL, _IOLBF, 0);
    return file;
}

// Programs say cublasCreate, and the headers make it cublasCreate_v2.
const char *current_call(void) {
    snprintf(call_name, sizeof call_name, "%.*s", (int)strcspn(call_symbol, "_"), call_symbol);
    return call_name;
}

void name_call(const char *function) {
    call_symbol = function;
}

void trace_call(const char *function, const char *format, ...) {
    name_call(function);
    if (!trace_file())
        return;
    char details[256] = "";
    if (format) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(details, sizeof details, format, arguments);
        va_end(arguments);
    }
    trace_line("%s%s%s", current_call(), format ? " " : "", details);
}

void trace_line(const char *format, ...) {
    FILE *file = trace_file();
    if (!file)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fputc('\n', file);
}

void *allocate(size_t bytes) {
    enum { CACHE_LINE = 64 };
    void *block = aligned_alloc(CACHE_LINE, round_up(bytes ? bytes : 1, CACHE_LINE));
    if (!block)
        violation("the host has no room for %zu more bytes", bytes);
    return memset(block, 0, bytes);
}
