#include "tests/cudasim/object.h"

#include "tests/cudasim/device.h"

#include <stdio.h>
#include <unistd.h>

static const uint64_t SIGNATURE = 0x6d69736164756321;

static const char *const kind_names[OBJECT_KINDS] = {
    [OBJECT_DEVICE_MEMORY] = "device allocation",
    [OBJECT_PINNED_MEMORY] = "pinned allocation",
    [OBJECT_STREAM] = "stream",
    [OBJECT_EVENT] = "event",
    [OBJECT_GRAPH] = "graph",
    [OBJECT_EXECUTABLE] = "executable graph",
    [OBJECT_CUBLAS] = "cuBLAS handle",
    [OBJECT_LT] = "cuBLASLt handle",
    [OBJECT_LT_OPERATION] = "cuBLASLt matmul descriptor",
    [OBJECT_LT_LAYOUT] = "cuBLASLt layout",
    [OBJECT_LT_PREFERENCE] = "cuBLASLt preference",
    [OBJECT_CUDNN] = "cuDNN handle",
    [OBJECT_DESCRIPTOR] = "cuDNN descriptor",
    [OBJECT_COMMUNICATOR] = "NCCL communicator",
};

static Object *newest;
static pid_t owner;

void *object_create(ObjectKind kind, size_t bytes) {
    if (!newest)
        owner = getpid();
    Object *object = allocate(bytes);
    *object = (Object){SIGNATURE, kind, device_current(), true, newest};
    newest = object;
    return object;
}

void object_destroy(Object *object) {
    object->alive = false;
}

const Object *object_newest(void) {
    return newest;
}

void object_check(const void *handle, ObjectKind kind) {
    const Object *object = handle;
    if (!object || object->signature != SIGNATURE || object->kind != kind)
        violation("%s: %p is no %s", current_call(), handle, kind_names[kind]);
    if (!object->alive)
        violation("%s: the %s was destroyed", current_call(), kind_names[kind]);
}

void object_check_current(const void *handle, ObjectKind kind) {
    object_check(handle, kind);
    const Object *object = handle;
    if (object->device != device_current())
        violation("%s: the %s belongs to device %d, but %d is current", current_call(), kind_names[kind],
                  object->device, device_current());
}

// After a sticky error nothing can be released, and a forked child owns nothing.
__attribute__((destructor)) static void report_leaks(void) {
    if (owner != getpid() || device_status() != cudaSuccess)
        return;
    int alive[OBJECT_KINDS] = {0};
    for (const Object *object = newest; object; object = object->older)
        alive[object->kind] += object->alive;
    char list[1024];
    int length = 0;
    for (int kind = 0; kind < OBJECT_KINDS; kind++)
        if (alive[kind])
            length += snprintf(list + length, sizeof list - (size_t)length, "%s %d %s%s", length ? "," : "",
                               alive[kind], kind_names[kind], alive[kind] > 1 ? "s" : "");
    if (length) {
        fflush(NULL);
        violation("leaked at exit:%s", list);
    }
}
