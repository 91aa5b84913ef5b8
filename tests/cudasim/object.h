// What the program creates and must destroy. A destroyed object keeps its address, so a stale handle is
// always recognised; one that is alive at exit is a leak.
#pragma once

#include "tests/cudasim/base.h"

typedef enum {
    OBJECT_DEVICE_MEMORY,
    OBJECT_PINNED_MEMORY,
    OBJECT_STREAM,
    OBJECT_EVENT,
    OBJECT_GRAPH,
    OBJECT_EXECUTABLE,
    OBJECT_CUBLAS,
    OBJECT_LT,
    OBJECT_LT_OPERATION,
    OBJECT_LT_LAYOUT,
    OBJECT_LT_PREFERENCE,
    OBJECT_CUDNN,
    OBJECT_DESCRIPTOR,
    OBJECT_COMMUNICATOR,
    OBJECT_KINDS
} ObjectKind;

// The first member of each.
typedef struct Object {
    uint64_t signature;
    ObjectKind kind;
    int device; // current at creation
    bool alive;
    struct Object *older;
} Object;

void *object_create(ObjectKind kind, size_t bytes);
void object_destroy(Object *object);
const Object *object_newest(void);

// A violation unless the handle is a living object of that kind.
void object_check(const void *handle, ObjectKind kind);

// Also, it must belong to the current device.
void object_check_current(const void *handle, ObjectKind kind);
