// Device and pinned memory. Device pages are inaccessible except while the simulated device works.
#pragma once

#include "tests/cudasim/object.h"

typedef struct {
    char *start;
    size_t bytes;
} Span;

typedef struct Allocation {
    Object object;
    Span span;              // what the program was given
    Span pages;             // the same in whole pages, which lie between two guards
    uint64_t copies_landed; // in pinned memory, where the host is not the only writer
    struct Allocation *next;
} Allocation;

static inline Span span_at(const void *start, size_t bytes) {
    return (Span){(char *)start, bytes};
}

static inline bool span_holds(Span span, const void *address) {
    return (uintptr_t)address - (uintptr_t)span.start < span.bytes;
}

static inline bool spans_overlap(Span a, Span b) {
    return a.bytes && b.bytes && (span_holds(a, b.start) || span_holds(b, a.start));
}

Span span_pages(Span span);
void span_protect(Span span, int protection);

// The allocation, living or lately freed, whose pages or guards hold the address. NULL is pageable memory.
Allocation *allocation_near(const void *address);
bool allocation_covers(const Allocation *allocation, Span span);

// A violation unless the span lies in one allocation of the current device, and is aligned.
void require_device_span(Span span, size_t alignment, const char *role);

// Changing protection costs time for each page in use, so a copy opens only its own span.
void memory_open_span(Span span);
void memory_close_span(Span span);
void memory_open_all(void);
void memory_close_all(void);
