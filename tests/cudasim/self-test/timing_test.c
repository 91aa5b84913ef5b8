#include "tests/cudasim/self-test/cases.h"

#include <math.h>

static cudaEvent_t timed_event(void) {
    return event_with(cudaEventDefault);
}

static void fill_times(cudaStream_t queue, float *value, int times) {
    for (int i = 0; i < times; i++)
        OK(launch_fill(queue, value, 1, 0));
}

// From an event until the end of what `stream` holds.
static long nanoseconds_since(cudaEvent_t start) {
    cudaEvent_t stop;
    float milliseconds;
    OK(cudaEventCreateWithFlags(&stop, cudaEventDefault));
    OK(cudaEventRecord(stop, stream));
    OK(cudaEventSynchronize(stop));
    OK(cudaEventElapsedTime(&milliseconds, start, stop));
    OK(cudaEventDestroy(stop));
    return lroundf(milliseconds * 1e6f);
}

static void streams_overlap(int captured) {
    float *ours = device_floats(1), *theirs = device_floats(1);
    cudaEvent_t start = timed_event();
    OK(cudaEventRecord(start, stream));
    if (captured)
        begin_capture();
    OK(cudaMemsetAsync(ours, 0, sizeof *ours, stream));
    wait_for(other_stream, stream);
    fill_times(other_stream, theirs, 5);
    fill_times(stream, ours, 3);
    wait_for(stream, other_stream);
    fill_times(stream, ours, 1);
    if (captured) {
        cudaGraphExec_t graph = end_capture();
        OK(cudaGraphLaunch(graph, stream));
        OK(cudaGraphExecDestroy(graph));
    }
    EXPECT(nanoseconds_since(start) == (1 + 5 + 1) * 3000L);
}

static void host_waits(int variant) {
    (void)variant;
    float *value = device_floats(1);
    cudaEvent_t start = timed_event();
    OK(cudaEventRecord(start, stream));
    fill_times(other_stream, value, 4);
    OK(cudaStreamSynchronize(other_stream));
    EXPECT(nanoseconds_since(start) == 4 * 3000L);
    fill_times(stream, value, 1);
    EXPECT(nanoseconds_since(start) == 5 * 3000L);
}

static void asks_wrongly(int variant) {
    (void)variant;
    cudaEvent_t start = timed_event(), stop = timed_event(), untimed = new_event();
    float milliseconds;
    OK(cudaEventRecord(start, stream));
    OK(cudaEventRecord(untimed, stream));
    EXPECT(cudaEventElapsedTime(&milliseconds, start, stop) == cudaErrorInvalidResourceHandle);
    EXPECT(cudaEventElapsedTime(&milliseconds, start, untimed) == cudaErrorInvalidResourceHandle);
    fill_times(stream, device_floats(1), 1);
    OK(cudaEventRecord(stop, stream));
    EXPECT(cudaEventElapsedTime(&milliseconds, start, stop) == cudaErrorNotReady);
    OK(cudaEventSynchronize(stop));
    OK(cudaEventElapsedTime(&milliseconds, start, stop));
}

static void speeds_vary(int variant) {
    (void)variant;
    enum { PIECES = 50 };
    float *value = device_floats(1);
    cudaEvent_t start = timed_event();
    double least = INFINITY, most = 0;
    for (int round = 0; round < 20; round++) {
        OK(cudaEventRecord(start, stream));
        fill_times(stream, value, PIECES);
        double each = (double)nanoseconds_since(start) / PIECES;
        least = fmin(least, each);
        most = fmax(most, each);
    }
    EXPECT(least >= 299 && most <= 30000);
    EXPECT(most > 10 * least);
}

const Case timing_cases[] = {
    {"timing: two streams overlap", streams_overlap, false, .seeds = 2},
    {"timing: a graph takes its critical path", streams_overlap, true, .seeds = 2},
    {"timing: skipped work takes time", streams_overlap, true, .setting = "CUDASIM_SKIP_WORK=1"},
    {"timing: the host's waits", host_waits},
    {"timing: unrecorded, untimed and unfinished events", asks_wrongly},
    {"timing: a seed spreads speeds", speeds_vary, .setting = "CUDASIM_TIMING_SEED=1"},
    {"timing: no seed, no spread", speeds_vary, .complaint = "expected most > 10 * least"},
    {0},
};
