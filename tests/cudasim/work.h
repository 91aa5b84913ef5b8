// One thing that a device does, with its arguments frozen. A graph is a chain of them.
#pragma once

#include "tests/cudasim/allocation.h"

typedef enum { WORK_COPY, WORK_LIBRARY, WORK_KERNEL } WorkKind;

// Every byte of the span is read, or written. What a kernel touches is not known beforehand.
typedef struct {
    Span span;
    bool writes;
} Access;

typedef struct Branches Branches;

typedef struct Work {
    WorkKind kind;
    const char *name;
    void (*run)(const void *arguments);
    void *arguments;
    Access accesses[8];
    int access_count;
    int device;
    int references;      // to the chain that starts here
    uint64_t depth;      // of that chain: the most pieces that must run one after another
    Branches *branches;  // of that chain, if it has any
    struct Place *place; // if captured
    struct Work *next;
} Work;

// Copies the arguments. The caller holds the one reference.
Work *work_create(WorkKind kind, const char *name, void (*run)(const void *), const void *arguments,
                  size_t bytes);
void work_declare(Work *work, Span span, bool writes);

// Both accept NULL, the empty chain.
Work *work_retain(Work *chain);
void work_release(Work *chain);

// Does nothing after a sticky error. May leave device memory open.
void work_execute(const Work *work);
