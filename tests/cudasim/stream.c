#include "tests/cudasim/stream.h"

#include "tests/cudasim/capture.h"
#include "tests/cudasim/timing.h"

void stream_check(cudaStream_t stream) {
    if (!stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread)
        violation("%s: the default stream is used, which non-blocking streams ignore", current_call());
    object_check(stream, OBJECT_STREAM);
}

cudaError_t stream_submit(cudaStream_t stream, Work *work) {
    if (capture_includes(stream))
        return capture_append(stream, work);
    schedule_submit(stream->queue, &stream->clock, work);
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    TRACE();
    TRY(device_status());
    REQUIRE(pStream && !(flags & ~(unsigned)cudaStreamNonBlocking), cudaErrorInvalidValue);
    *pStream = object_create(OBJECT_STREAM, sizeof **pStream);
    (*pStream)->queue = schedule_open_queue();
    return cudaSuccess;
}

// Priorities promise no order.
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int priority) {
    (void)priority;
    return cudaStreamCreateWithFlags(pStream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    TRACE();
    TRY(device_status());
    stream_check(stream);
    if (capture_includes(stream))
        violation("cudaStreamDestroy: the stream is being captured");
    schedule_close_queue(stream->queue);
    object_destroy(&stream->object);
    return cudaSuccess;
}

static cudaError_t check_stream_for_host(cudaStream_t stream) {
    TRY(device_status());
    stream_check(stream);
    if (capture_includes(stream))
        return capture_invalidate(cudaErrorStreamCaptureUnsupported);
    return capture_forbid_unsafe_call();
}

static cudaError_t check_event_for_host(cudaEvent_t event) {
    TRY(device_status());
    object_check(event, OBJECT_EVENT);
    if (event->position.capture)
        return capture_invalidate(cudaErrorCapturedEvent);
    return capture_forbid_unsafe_call();
}

// cudaErrorNotReady is an answer, and cudaGetLastError does not report it.
static cudaError_t query(const Clock *moment) {
    cudaError_t status = schedule_poll(moment);
    return status == cudaErrorNotReady ? status : remember(status);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    TRACE();
    TRY(check_stream_for_host(stream));
    return remember(schedule_wait_for(&stream->clock));
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    TRACE();
    TRY(check_stream_for_host(stream));
    return query(&stream->clock);
}

cudaError_t cudaDeviceSynchronize(void) {
    TRACE();
    TRY(device_status());
    if (capture_is_active())
        return remember(capture_invalidate(cudaErrorStreamCaptureUnsupported));
    return remember(schedule_wait_for_all());
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    TRACE();
    TRY(device_status());
    stream_check(stream);
    object_check(event, OBJECT_EVENT);
    if (flags == cudaEventWaitExternal)
        violation("cudaEventWaitExternal is not simulated");
    REQUIRE(flags == cudaEventWaitDefault, cudaErrorInvalidValue);
    if (!event->recorded)
        return cudaSuccess;
    if (event->position.capture || capture_includes(stream))
        return remember(capture_wait(stream, &event->position));
    clock_merge(&stream->clock, &event->position.clock);
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    TRACE();
    TRY(device_status());
    REQUIRE(event && !(flags & ~(unsigned)(cudaEventBlockingSync | cudaEventDisableTiming)),
            cudaErrorInvalidValue);
    *event = object_create(OBJECT_EVENT, sizeof **event);
    (*event)->timed = !(flags & cudaEventDisableTiming);
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    TRACE();
    TRY(device_status());
    object_check(event, OBJECT_EVENT);
    object_destroy(&event->object);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    TRACE();
    TRY(device_status());
    stream_check(stream);
    object_check(event, OBJECT_EVENT);
    REQUIRE(event->object.device == stream->object.device, cudaErrorInvalidResourceHandle);
    event->recorded = true;
    if (capture_includes(stream)) {
        event->position = stream->captured;
        return cudaSuccess;
    }
    event->position = (Position){.clock = stream->clock};
    event->position.clock.time = schedule_time_after(&stream->clock);
    if (event->timed)
        timing_begin_stretch();
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    TRACE();
    TRY(check_event_for_host(event));
    return remember(schedule_wait_for(&event->position.clock));
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    TRACE();
    TRY(check_event_for_host(event));
    return query(&event->position.clock);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    TRACE();
    TRY(check_event_for_host(start));
    TRY(check_event_for_host(end));
    REQUIRE(ms, cudaErrorInvalidValue);
    REQUIRE(start->timed && end->timed && start->recorded && end->recorded &&
                start->object.device == end->object.device,
            cudaErrorInvalidResourceHandle);
    const Clock *from = &start->position.clock, *to = &end->position.clock;
    if (!schedule_has_reached(from) || !schedule_has_reached(to))
        return cudaErrorNotReady;
    *ms = (float)(((double)to->time - (double)from->time) / 1e6);
    return cudaSuccess;
}
