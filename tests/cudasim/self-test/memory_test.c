#include "tests/cudasim/self-test/cases.h"

#include <math.h>
#include <pthread.h>

static void starts_poisoned(int variant) {
    (void)variant;
    size_t count = (size_t)7 << 28;
    float *arena = device_floats(count);
    EXPECT(isnan(first_value(arena)) && isnan(first_value(arena + count - 1)));
    OK(launch_fill(stream, arena + count / 2, 1, 3));
    EXPECT(first_value(arena + count / 2) == 3 && isnan(first_value(arena + count / 4)));
}

static void *touch(void *address) {
    *(volatile float *)address = 1;
    return NULL;
}

static void host_touches(int from_thread) {
    float *values = device_floats(10);
    OK(launch_fill(stream, values, 10, 1));
    OK(cudaStreamSynchronize(stream));
    pthread_t thread;
    if (!from_thread)
        touch(values);
    OK(pthread_create(&thread, NULL, touch, values));
    OK(pthread_join(thread, NULL));
}

static void fills_64_floats_with(int count) {
    OK(launch_fill(stream, device_floats(64), count, 1));
}

static void fills_10_floats_from(int start) {
    OK(launch_fill(stream, device_floats(10) + start, 10, 1));
}

enum { FREED = 1, PINNED, PAGEABLE, CARRIED_ONLY };

static void kernel_is_given(int kind) {
    float on_stack[4] = {0};
    void *terms = kind == PINNED ? pinned_floats(4) : on_stack;
    if (kind == FREED) {
        OK(cudaMalloc(&terms, sizeof on_stack));
        OK(cudaFree(terms));
    }
    OK(launch_add(stream, device_floats(4), terms, kind == CARRIED_ONLY ? 0 : 4));
    OK(cudaStreamSynchronize(stream));
}

static void copies_are_checked(int kind) {
    float *device = device_floats(4), host[5] = {0};
    EXPECT(cudaMemcpyAsync(device, host, sizeof host, cudaMemcpyDefault, stream) == cudaErrorInvalidValue);
    EXPECT(cudaMemsetAsync(host, 0, sizeof host, stream) == cudaErrorInvalidValue);
    EXPECT(cudaFree(device + 1) == cudaErrorInvalidValue && cudaFreeHost(device) == cudaErrorInvalidValue);
    OK(cudaMemcpyAsync(device, host, sizeof *host, kind, stream));
}

static void runs_out(int variant) {
    (void)variant;
    device_floats(1024);
    size_t free_bytes, total_bytes;
    OK(cudaMemGetInfo(&free_bytes, &total_bytes));
    EXPECT(total_bytes == 8192 && free_bytes == 4096);
    void *more;
    EXPECT(cudaMalloc(&more, 4097) == cudaErrorMemoryAllocation);
    EXPECT(cudaGetLastError() == cudaErrorMemoryAllocation);
    OK(cudaGetLastError());
    device_floats(1024);
}

static void leaks(int variant) {
    (void)variant;
    void *memory;
    cudaEvent_t event;
    OK(cudaMalloc(&memory, 1));
    OK(cudaEventCreateWithFlags(&event, 0));
}

const Case memory_cases[] = {
    {"memory: a large arena is lazy and poisoned", starts_poisoned},
    {"memory: the host touches it", host_touches, false, "the host touched device memory"},
    {"memory: another thread touches it", host_touches, true, "the host touched device memory"},
    {"memory: a kernel fills it", fills_64_floats_with, 64},
    {"memory: a kernel reaches the guard", fills_64_floats_with, 65, "outside its device memory"},
    {"memory: a kernel writes just after", fills_10_floats_from, 1, "outside the allocation, at offset 40"},
    {"memory: a kernel writes just before", fills_10_floats_from, -1, "outside the allocation, at offset -4"},
    {"memory: a kernel reads what was freed", kernel_is_given, FREED, "freed device memory"},
    {"memory: a kernel reads pinned memory", kernel_is_given, PINNED, "memory of the host"},
    {"memory: a kernel reads the host's stack", kernel_is_given, PAGEABLE, "memory of the host"},
    {"memory: a kernel only carries a host pointer", kernel_is_given, CARRIED_ONLY},
    {"memory: ranges are checked", copies_are_checked, cudaMemcpyHostToDevice},
    {"memory: a copy names the wrong kind", copies_are_checked, cudaMemcpyDeviceToHost, "the pointers say"},
    {"memory: running out is recoverable", runs_out, .setting = "CUDASIM_MEMORY=8192"},
    {"memory: leaks", leaks, .complaint = "leaked at exit: 1 device allocation, 1 event"},
    {0},
};
