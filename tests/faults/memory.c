// The allocator of the whole process. Calls that come from the program, or from a library in `covered`, can
// fail, and their blocks must all be freed. Others pass through: libgomp, oneDNN and libarchive abort by
// design when memory runs out.
#include "tests/faults/fault.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *const covered[] = {"/libc.so",  "/libjansson.", "/libyaml", "/libz.so",  "/libpng16",
                                      "/libjpeg.", "/libpcre2-8.", "/libcurl", "/libexpat."};

// The sanitizer's allocator where there is one, and otherwise the C library's.
#define UNDERLYING(type, name, parameters) \
    type name parameters;                  \
    type __libc_##name parameters;         \
    __attribute__((weak)) type __interceptor_##name parameters
#define NEXT(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)

UNDERLYING(void *, malloc, (size_t));
UNDERLYING(void *, calloc, (size_t, size_t));
UNDERLYING(void *, realloc, (void *, size_t));
UNDERLYING(void, free, (void *));
void __libc_freeres(void);

enum { MOST_SEGMENTS = 32, MOST_BLOCKS = 1 << 16, SPOILT_BYTES = 512, SPOILT = 0xa5 };

static Range code[MOST_SEGMENTS];
static int segment_count;

typedef struct {
    void *start, *caller;
    size_t bytes;
} Block;

static Block live[MOST_BLOCKS];
static int live_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int add_segments(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size, (void)context;
    bool wanted = !*library->dlpi_name; // the program
    for (int i = 0; i < COUNT_OF(covered); i++)
        wanted |= strstr(library->dlpi_name, covered[i]) != NULL;
    for (int i = 0; wanted && i < library->dlpi_phnum && segment_count < MOST_SEGMENTS; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        int64_t begin = (int64_t)(library->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            code[segment_count++] = (Range){begin, begin + (int64_t)segment->p_memsz};
    }
    return 0;
}

void memory_find_libraries(void) {
    dl_iterate_phdr(add_segments, NULL);
}

static bool is_covered(const void *caller) {
    for (int i = 0; trial && i < segment_count; i++)
        if ((intptr_t)caller >= code[i].begin && (intptr_t)caller < code[i].end)
            return true;
    return false;
}

static bool runs_out(const char *call, const void *caller) {
    if (trial && __interceptor_malloc && gettid() != getpid()) // a sanitizer must be able to set up a thread
        return false;
    return is_covered(caller) && fault_is_due(KIND_ALLOCATION, call, "", -1) && fault_strike(ENOMEM);
}

static void *remember(void *start, size_t bytes, void *caller) {
    if (!start || !is_covered(caller))
        return start;
    pthread_mutex_lock(&lock);
    if (live_count == MOST_BLOCKS)
        __builtin_trap();
    live[live_count++] = (Block){start, caller, bytes};
    pthread_mutex_unlock(&lock);
    return start;
}

// Gives the block's size. Most blocks die young, so the search starts from the newest.
static size_t forget(const void *start) {
    size_t bytes = 0;
    if (!segment_count) // a sanitizer frees memory before it can take a lock
        return 0;
    pthread_mutex_lock(&lock);
    int place = live_count - 1;
    while (place >= 0 && live[place].start != start)
        place--;
    if (place >= 0) {
        bytes = live[place].bytes;
        memmove(&live[place], &live[place + 1], (size_t)(--live_count - place) * sizeof *live);
    }
    pthread_mutex_unlock(&lock);
    return bytes;
}

// So that reading a block before it is written, or after it is freed, shows without a sanitizer too.
static void *spoil(void *start, size_t bytes) {
    if (start && !__interceptor_malloc)
        memset(start, SPOILT, bytes < SPOILT_BYTES ? bytes : SPOILT_BYTES);
    return start;
}

#define CALLER __builtin_return_address(0)

void *malloc(size_t bytes) {
    return runs_out("malloc", CALLER) ? NULL : remember(spoil(NEXT(malloc)(bytes), bytes), bytes, CALLER);
}

void *calloc(size_t count, size_t size) {
    return runs_out("calloc", CALLER) ? NULL : remember(NEXT(calloc)(count, size), count * size, CALLER);
}

void *realloc(void *start, size_t bytes) {
    if (runs_out("realloc", CALLER))
        return NULL;
    if (start)
        forget(start);
    return remember(NEXT(realloc)(start, bytes), bytes, CALLER);
}

void free(void *start) {
    if (start && !(is_covered(CALLER) && fault_is_due(KIND_FREE, "free", "", -1)))
        NEXT(free)(spoil(start, forget(start)));
}

WRAP(void *, mmap, (void *place, size_t bytes, int access, int flags, int descriptor, off_t offset)) {
    void *start =
        runs_out("mmap", CALLER) ? MAP_FAILED : __real_mmap(place, bytes, access, flags, descriptor, offset);
    return start == MAP_FAILED ? start : remember(start, bytes, CALLER);
}

WRAP(int, munmap, (void *start, size_t bytes)) {
    forget(start);
    return __real_munmap(start, bytes);
}

// A thread needs memory for its stack.
WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *how, void *(*run)(void *), void *context)) {
    return runs_out("pthread_create", CALLER) ? EAGAIN : __real_pthread_create(thread, how, run, context);
}

void memory_count_leaks(Trial *ended) {
    __libc_freeres(); // what the C library keeps for itself until the process ends
    ended->leaked_blocks = live_count;
    ended->leaker = live_count ? live[0].caller : NULL;
}
