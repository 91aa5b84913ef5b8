// Copies and fills.
#include "tests/cudasim/capture.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Span to, from;
    Allocation *pinned_to;
    void *staged; // a pageable source, as it was at the call

    // Evidence that the host left a pinned source alone until the copy ran.
    const Allocation *pinned_from;
    uint64_t fingerprint, copies_landed;
} Copy;

typedef struct {
    Span to;
    int value;
} Fill;

static uint64_t fingerprint_of(Span span) {
    uint64_t hash = 0, word;
    size_t done = 0;
    for (; done + sizeof word <= span.bytes; done += sizeof word) {
        memcpy(&word, span.start + done, sizeof word);
        hash = ((hash << 5 | hash >> 59) ^ word) * 0x9e3779b97f4a7c15;
    }
    for (; done < span.bytes; done++)
        hash = hash * 257 + (unsigned char)span.start[done];
    return hash;
}

static void run_copy(const void *arguments) {
    const Copy *copy = arguments;
    if (copy->pinned_from && copy->pinned_from->copies_landed == copy->copies_landed &&
        fingerprint_of(copy->from) != copy->fingerprint)
        violation("race: the host changed a pinned buffer of %zu bytes without waiting for the copy from it",
                  copy->from.bytes);
    memcpy(copy->to.start, copy->staged ? copy->staged : copy->from.start, copy->to.bytes);
    free(copy->staged);
    if (copy->pinned_to)
        copy->pinned_to->copies_landed++;
}

static void run_fill(const void *arguments) {
    const Fill *fill = arguments;
    memset(fill->to.start, fill->value, fill->to.bytes);
}

static bool is_device(const Allocation *allocation) {
    return allocation && allocation->object.kind == OBJECT_DEVICE_MEMORY;
}

static enum cudaMemcpyKind direction_of(const Allocation *to, const Allocation *from) {
    if (is_device(from))
        return is_device(to) ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
    return is_device(to) ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
}

static const char *const direction_names[] = {
    [cudaMemcpyHostToHost] = "HostToHost",
    [cudaMemcpyHostToDevice] = "HostToDevice",
    [cudaMemcpyDeviceToHost] = "DeviceToHost",
    [cudaMemcpyDeviceToDevice] = "DeviceToDevice",
};

// A pageable source is staged before the call returns. A pageable destination is written as late as a
// pinned one, because such a copy only "might be" synchronous.
static Work *copy_work(Copy copy, const Allocation *to, const Allocation *from, bool captured) {
    if (!captured && !from) {
        copy.staged = memcpy(allocate(copy.from.bytes), copy.from.start, copy.from.bytes);
    } else if (!captured && !is_device(from) && !settings()->skip_work) {
        copy.pinned_from = from;
        copy.fingerprint = fingerprint_of(copy.from);
        copy.copies_landed = from->copies_landed;
    }
    Work *work = work_create(WORK_COPY, "cudaMemcpyAsync", run_copy, &copy, sizeof copy);
    if (to)
        work_declare(work, copy.to, true);
    if (from)
        work_declare(work, copy.from, false);
    return work;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    LOCK();
    Allocation *to = allocation_near(dst), *from = allocation_near(src);
    enum cudaMemcpyKind direction = direction_of(to, from);
    trace_call(__func__, "kind=%s bytes=%zu%s", direction_names[direction], count,
               to && from ? "" : " pageable");
    TRY(device_status());
    stream_check(stream);
    REQUIRE((unsigned)kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
    if (!count)
        return cudaSuccess;
    REQUIRE(dst && src, cudaErrorInvalidValue);
    if (kind != cudaMemcpyDefault && kind != direction)
        violation("cudaMemcpyAsync: the kind says %s, but the pointers say %s", direction_names[kind],
                  direction_names[direction]);
    Copy copy = {span_at(dst, count), span_at(src, count), is_device(to) ? NULL : to};
    REQUIRE(!to || allocation_covers(to, copy.to), cudaErrorInvalidValue);
    REQUIRE(!from || allocation_covers(from, copy.from), cudaErrorInvalidValue);
    if (spans_overlap(copy.to, copy.from))
        violation("cudaMemcpyAsync: source and destination overlap");

    bool captured = capture_includes(stream);
    if (!to)
        schedule_forbid_endless_wait();
    TRY(stream_submit(stream, copy_work(copy, to, from, captured)));
    if (direction == cudaMemcpyHostToHost && !captured)
        TRY(schedule_wait_for(&stream->clock));
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    TRACE_WITH("bytes=%zu", count);
    TRY(device_status());
    stream_check(stream);
    if (!count)
        return cudaSuccess;
    Fill fill = {span_at(devPtr, count), value};
    const Allocation *allocation = allocation_near(devPtr);
    REQUIRE(allocation && allocation_covers(allocation, fill.to), cudaErrorInvalidValue);
    require_device_span(fill.to, 1, "the destination");
    Work *work = work_create(WORK_COPY, "cudaMemsetAsync", run_fill, &fill, sizeof fill);
    work_declare(work, fill.to, true);
    return remember(stream_submit(stream, work));
}
