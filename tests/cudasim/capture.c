#include "tests/cudasim/capture.h"

#include "tests/cudasim/branches.h"

struct CUgraph_st {
    Object object;
    Work *chain;
};

struct CUgraphExec_st {
    Object object;
    Work *chain;
    Clock last_launch;
};

static uint64_t captures_begun;
static _Thread_local struct {
    uint64_t number;
    cudaStream_t origin; // NULL between captures
    bool relaxed, invalid;
    Clock everything;
    Work *first, **end;
} capture;

bool capture_is_active(void) {
    return capture.origin != NULL;
}

static bool is_open(const Position *position) {
    return capture_is_active() && position->capture == capture.number;
}

bool capture_includes(cudaStream_t stream) {
    return is_open(&stream->captured);
}

cudaError_t capture_invalidate(cudaError_t error) {
    capture.invalid = true;
    return error;
}

cudaError_t capture_forbid_unsafe_call(void) {
    if (!capture_is_active() || capture.relaxed)
        return cudaSuccess;
    return capture_invalidate(cudaErrorStreamCaptureUnsupported);
}

cudaError_t capture_append(cudaStream_t stream, Work *work) {
    if (capture.invalid) {
        work_release(work);
        return cudaErrorStreamCaptureInvalidated;
    }
    stream->captured.clock.ticks[stream->queue] = ++capture.everything.ticks[stream->queue];
    stream->captured.clock.time++;
    work->place = allocate(sizeof *work->place);
    *work->place = (Place){.queue = stream->queue, .clock = stream->captured.clock};
    *capture.end = work;
    capture.end = &work->next;
    return cudaSuccess;
}

bool graphs_hold(bool (*matches)(const Work *work, const void *what), const void *what) {
    for (const Object *object = object_newest(); object; object = object->older) {
        const Work *work = !object->alive                 ? NULL
                           : object->kind == OBJECT_GRAPH ? ((const struct CUgraph_st *)object)->chain
                           : object->kind == OBJECT_EXECUTABLE
                               ? ((const struct CUgraphExec_st *)object)->chain
                               : NULL;
        for (; work; work = work->next)
            if (matches(work, what))
                return true;
    }
    return false;
}

cudaError_t capture_wait(cudaStream_t stream, const Position *event) {
    if (!is_open(event))
        return capture_includes(stream) ? capture_invalidate(cudaErrorStreamCaptureIsolation)
                                        : cudaErrorCapturedEvent;
    if (capture.invalid)
        return cudaErrorStreamCaptureInvalidated;
    if (!capture_includes(stream))
        stream->captured = *event;
    clock_merge(&stream->captured.clock, &event->clock);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    TRACE();
    TRY(device_status());
    REQUIRE(stream && stream != cudaStreamLegacy, cudaErrorStreamCaptureUnsupported);
    stream_check(stream);
    REQUIRE((unsigned)mode <= cudaStreamCaptureModeRelaxed, cudaErrorInvalidValue);
    REQUIRE(!capture_includes(stream), cudaErrorIllegalState);
    if (capture_is_active())
        violation("two captures at once in a thread are not simulated");
    capture.origin = stream;
    capture.relaxed = mode == cudaStreamCaptureModeRelaxed;
    capture.invalid = false;
    capture.everything = (Clock){0};
    capture.first = NULL;
    capture.end = &capture.first;
    capture.number = ++captures_begun;
    stream->captured = (Position){.capture = capture.number};
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    TRACE();
    TRY(device_status());
    stream_check(stream);
    REQUIRE(pGraph, cudaErrorInvalidValue);
    *pGraph = NULL;
    REQUIRE(capture_includes(stream), cudaErrorIllegalState);
    if (stream != capture.origin)
        return remember(capture_invalidate(cudaErrorStreamCaptureUnmatched));
    capture.origin = NULL;
    if (capture.invalid || !clock_covers(&stream->captured.clock, &capture.everything)) {
        work_release(capture.first);
        return remember(capture.invalid ? cudaErrorStreamCaptureInvalidated : cudaErrorStreamCaptureUnjoined);
    }
    if (capture.first) {
        capture.first->depth = stream->captured.clock.time;
        capture.first->branches = branches_create(capture.first, stream->queue);
    }
    *pGraph = object_create(OBJECT_GRAPH, sizeof **pGraph);
    (*pGraph)->chain = capture.first;
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    TRACE();
    TRY(device_status());
    REQUIRE(graph, cudaErrorInvalidValue);
    object_check(graph, OBJECT_GRAPH);
    work_release(graph->chain);
    object_destroy(&graph->object);
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph, unsigned long long flags) {
    TRACE();
    TRY(device_status());
    REQUIRE(pGraphExec && graph, cudaErrorInvalidValue);
    object_check(graph, OBJECT_GRAPH);
    if (flags & ~(unsigned)cudaGraphInstantiateFlagUseNodePriority)
        violation("other flags for cudaGraphInstantiate are not simulated");
    *pGraphExec = object_create(OBJECT_EXECUTABLE, sizeof **pGraphExec);
    (*pGraphExec)->chain = work_retain(graph->chain);
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    TRACE();
    TRY(device_status());
    REQUIRE(graphExec, cudaErrorInvalidValue);
    object_check(graphExec, OBJECT_EXECUTABLE);
    work_release(graphExec->chain);
    object_destroy(&graphExec->object);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    TRACE();
    TRY(device_status());
    REQUIRE(graphExec, cudaErrorInvalidValue);
    object_check(graphExec, OBJECT_EXECUTABLE);
    stream_check(stream);
    if (capture_includes(stream))
        return remember(capture_invalidate(cudaErrorStreamCaptureUnsupported));
    // An executable never overlaps itself, even on another stream.
    clock_merge(&stream->clock, &graphExec->last_launch);
    schedule_submit(stream->queue, &stream->clock, work_retain(graphExec->chain));
    graphExec->last_launch = stream->clock;
    return cudaSuccess;
}
