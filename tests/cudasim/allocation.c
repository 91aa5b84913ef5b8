#include "tests/cudasim/allocation.h"

#include "tests/cudasim/capture.h"
#include "tests/cudasim/fault.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ALIGNMENT = 256, // all that cudaMalloc promises
    GUARD_BYTES = 1 << 20,
    POISON_FILE_BYTES = 8 << 20,
    FREED_KEPT = 256,
};

static Allocation *living;
static Allocation *freed[FREED_KEPT]; // their addresses stay reserved, so that a late use faults
static size_t used_bytes[MAX_DEVICES];
static bool all_open;

Span span_pages(Span span) {
    size_t page = (size_t)getpagesize(), lead = (uintptr_t)span.start % page;
    return (Span){span.start - lead, round_up(lead + span.bytes, page)};
}

void span_protect(Span span, int protection) {
    Span pages = span_pages(span);
    if (mprotect(pages.start, pages.bytes, protection) != 0)
        violation("mprotect failed: %s", strerror(errno));
}

static Span with_guards(const Allocation *allocation) {
    return (Span){allocation->pages.start - GUARD_BYTES, allocation->pages.bytes + (size_t)2 * GUARD_BYTES};
}

Allocation *allocation_near(const void *address) {
    for (Allocation *allocation = living; allocation; allocation = allocation->next)
        if (span_holds(with_guards(allocation), address))
            return allocation;
    for (int i = 0; i < FREED_KEPT && freed[i]; i++)
        if (span_holds(with_guards(freed[i]), address))
            return freed[i];
    return NULL;
}

bool allocation_covers(const Allocation *allocation, Span span) {
    Span whole = allocation->span;
    return allocation->object.alive && span_holds(whole, span.start) &&
           span.bytes <= (size_t)(whole.start + whole.bytes - span.start);
}

void require_device_span(Span span, size_t alignment, const char *role) {
    if (!span.bytes)
        return;
    const Allocation *allocation = allocation_near(span.start);
    if (!allocation || allocation->object.kind != OBJECT_DEVICE_MEMORY)
        violation("%s: %s (%p) is not device memory", current_call(), role, (void *)span.start);
    object_check_current(allocation, OBJECT_DEVICE_MEMORY);
    if (!allocation_covers(allocation, span))
        violation("%s: %s leaves its allocation: %zu bytes at offset %td of %zu", current_call(), role,
                  span.bytes, span.start - allocation->span.start, allocation->span.bytes);
    if ((uintptr_t)span.start % alignment)
        violation("%s: %s (%p) is not aligned to %zu bytes", current_call(), role, (void *)span.start,
                  alignment);
}

static void protect_device_span(Span span, int protection) {
    const Allocation *allocation = allocation_near(span.start);
    if (!all_open && allocation && allocation->object.alive &&
        allocation->object.kind == OBJECT_DEVICE_MEMORY)
        span_protect(span, protection);
}

void memory_open_span(Span span) {
    protect_device_span(span, PROT_READ | PROT_WRITE);
}

void memory_close_span(Span span) {
    protect_device_span(span, PROT_NONE);
}

static void set_all_open(bool open) {
    if (all_open == open)
        return;
    all_open = open;
    for (const Allocation *allocation = living; allocation; allocation = allocation->next)
        if (allocation->object.kind == OBJECT_DEVICE_MEMORY)
            span_protect(allocation->pages, open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void memory_open_all(void) {
    set_all_open(true);
}

void memory_close_all(void) {
    set_all_open(false);
}

static int poison_file(void) {
    static int file = -1;
    if (file >= 0)
        return file;
    static char block[1 << 16];
    memset(block, POISON, sizeof block);
    file = memfd_create("cudasim-poison", MFD_CLOEXEC);
    for (size_t done = 0; done < POISON_FILE_BYTES; done += sizeof block)
        if (write(file, block, sizeof block) != (ssize_t)sizeof block)
            violation("cannot make a file in memory: %s", strerror(errno));
    return file;
}

// With an address, replaces what is there. Without a file, only reserves addresses.
static char *map(char *address, size_t bytes, int protection, int file) {
    int flags = MAP_PRIVATE | MAP_NORESERVE | (address ? MAP_FIXED : 0) | (file < 0 ? MAP_ANONYMOUS : 0);
    void *mapping = mmap(address, bytes, protection, flags, file, 0);
    if (mapping == MAP_FAILED)
        violation("cannot map %zu bytes: %s", bytes, strerror(errno));
    return mapping;
}

// Private views of one file of poison cost nothing until they are written.
static void *create(ObjectKind kind, size_t bytes) {
    fault_install_handler();
    size_t page_bytes = round_up(bytes, (size_t)getpagesize());
    char *pages = map(NULL, page_bytes + (size_t)2 * GUARD_BYTES, PROT_NONE, -1) + GUARD_BYTES;
    int protection = kind == OBJECT_PINNED_MEMORY ? PROT_READ | PROT_WRITE : PROT_NONE;
    for (size_t done = 0; done < page_bytes; done += POISON_FILE_BYTES)
        map(pages + done, (size_t)min64(POISON_FILE_BYTES, (int64_t)(page_bytes - done)), protection,
            poison_file());

    Allocation *allocation = object_create(kind, sizeof *allocation);
    allocation->pages = (Span){pages, page_bytes};
    // Overruns are commoner than underruns, so the end lies against its guard.
    allocation->span = (Span){pages + page_bytes - round_up(bytes, ALIGNMENT), bytes};
    allocation->next = living;
    living = allocation;
    return allocation->span.start;
}

// Guards cannot cover the rest of the first and last page.
static void check_margin(const Allocation *allocation, const char *start, const char *end) {
    if (start < end)
        span_protect(span_at(start, (size_t)(end - start)), PROT_READ);
    for (const char *byte = start; byte < end; byte++)
        if ((unsigned char)*byte != POISON)
            violation("%s: something wrote outside the allocation, at offset %td of %zu", current_call(),
                      byte - allocation->span.start, allocation->span.bytes);
}

static void quarantine(Allocation *allocation) {
    static size_t count;
    Allocation **slot = &freed[count++ % FREED_KEPT];
    if (*slot)
        munmap(with_guards(*slot).start, with_guards(*slot).bytes);
    map(allocation->pages.start, allocation->pages.bytes, PROT_NONE, -1);
    *slot = allocation;
}

static cudaError_t release(ObjectKind kind, const void *start) {
    TRY(device_status());
    TRY(capture_forbid_unsafe_call());
    if (!start)
        return cudaSuccess;
    Allocation **link = &living;
    while (*link && (*link)->span.start != start)
        link = &(*link)->next;
    Allocation *allocation = *link;
    REQUIRE(allocation && allocation->object.kind == kind, cudaErrorInvalidValue);
    TRY(schedule_wait_for_all());

    Span span = allocation->span, pages = allocation->pages;
    check_margin(allocation, pages.start, span.start);
    check_margin(allocation, span.start + span.bytes, pages.start + pages.bytes);
    if (kind == OBJECT_DEVICE_MEMORY)
        used_bytes[allocation->object.device] -= round_up(span.bytes, ALIGNMENT);
    *link = allocation->next;
    object_destroy(&allocation->object);
    quarantine(allocation);
    return cudaSuccess;
}

static size_t free_bytes(void) {
    return settings()->memory / ALIGNMENT * ALIGNMENT - used_bytes[device_current()];
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    TRACE_WITH("bytes=%zu", size);
    TRY(device_status());
    TRY(capture_forbid_unsafe_call());
    REQUIRE(devPtr, cudaErrorInvalidValue);
    REQUIRE(size <= free_bytes(), cudaErrorMemoryAllocation);
    used_bytes[device_current()] += round_up(size, ALIGNMENT);
    *devPtr = size ? create(OBJECT_DEVICE_MEMORY, size) : NULL;
    return cudaSuccess;
}

static cudaError_t allocate_pinned(void **result, size_t bytes, unsigned flags) {
    TRY(device_status());
    TRY(capture_forbid_unsafe_call());
    unsigned known_flags = cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined;
    REQUIRE(result && !(flags & ~known_flags), cudaErrorInvalidValue);
    static uint64_t count;
    REQUIRE(++count != settings()->pinning_fails_at, cudaErrorMemoryAllocation);
    REQUIRE(bytes / (size_t)getpagesize() < (size_t)sysconf(_SC_PHYS_PAGES), cudaErrorMemoryAllocation);
    *result = bytes ? create(OBJECT_PINNED_MEMORY, bytes) : NULL;
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
    TRACE_WITH("bytes=%zu", size);
    return allocate_pinned(ptr, size, cudaHostAllocDefault);
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags) {
    TRACE_WITH("bytes=%zu", size);
    return allocate_pinned(pHost, size, flags);
}

cudaError_t cudaFree(void *devPtr) {
    TRACE();
    return release(OBJECT_DEVICE_MEMORY, devPtr);
}

cudaError_t cudaFreeHost(void *ptr) {
    TRACE();
    return release(OBJECT_PINNED_MEMORY, ptr);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    TRACE();
    TRY(device_status());
    REQUIRE(free && total, cudaErrorInvalidValue);
    *free = free_bytes();
    *total = settings()->memory;
    return cudaSuccess;
}
