#include "tests/cudasim/self-test/cases.h"

static void expect_no_graph(cudaError_t error) {
    cudaGraph_t graph;
    EXPECT(cudaStreamEndCapture(stream, &graph) == error && !graph);
}

static void rate_changes(int passed_by_value) {
    float *sum = device_floats(1), *term = device_floats(1), rate = 1;
    OK(launch_fill(stream, sum, 1, 0));
    begin_capture();
    if (passed_by_value)
        OK(launch_fill(stream, term, 1, rate));
    OK(launch_add(stream, sum, term, 1));
    cudaGraphExec_t step = end_capture();
    EXPECT(first_value(sum) == 0);
    for (int i = 1; i <= 3; i++) {
        rate = (float)i;
        upload(term, &rate, sizeof rate);
        OK(cudaGraphLaunch(step, stream));
    }
    OK(cudaGraphExecDestroy(step));
    EXPECT(first_value(sum) == 6);
}

enum { ALLOCATE, WAIT_FOR_STREAM, WAIT_FOR_DEVICE, QUERY_CAPTURED_EVENT, WAIT_FOR_OUTSIDE_EVENT };

static void calls_while_capturing(int call) {
    float *value = device_floats(1);
    cudaEvent_t inside = new_event(), outside = new_event();
    OK(cudaEventRecord(outside, other_stream));
    begin_capture();
    OK(cudaEventRecord(inside, stream));
    void *memory;
    if (call == ALLOCATE)
        EXPECT(cudaMalloc(&memory, 1) == cudaErrorStreamCaptureUnsupported);
    if (call == WAIT_FOR_STREAM)
        EXPECT(cudaStreamSynchronize(stream) == cudaErrorStreamCaptureUnsupported);
    if (call == WAIT_FOR_DEVICE)
        EXPECT(cudaDeviceSynchronize() == cudaErrorStreamCaptureUnsupported);
    if (call == QUERY_CAPTURED_EVENT)
        EXPECT(cudaEventQuery(inside) == cudaErrorCapturedEvent);
    if (call == WAIT_FOR_OUTSIDE_EVENT)
        EXPECT(cudaStreamWaitEvent(stream, outside, 0) == cudaErrorStreamCaptureIsolation);
    EXPECT(launch_fill(stream, value, 1, 1) == cudaErrorStreamCaptureInvalidated);
    expect_no_graph(cudaErrorStreamCaptureInvalidated);
    OK(launch_fill(stream, value, 1, 2));
    EXPECT(first_value(value) == 2);
}

static void forks(int rejoins) {
    float *value = device_floats(1);
    cudaEvent_t event = new_event();
    begin_capture();
    OK(cudaEventRecord(event, stream));
    OK(cudaStreamWaitEvent(other_stream, event, 0));
    OK(launch_fill(other_stream, value, 1, 4));
    if (!rejoins) {
        expect_no_graph(cudaErrorStreamCaptureUnjoined);
        return;
    }
    OK(cudaEventRecord(event, other_stream));
    OK(cudaStreamWaitEvent(stream, event, 0));
    cudaGraphExec_t graph = end_capture();
    OK(cudaGraphLaunch(graph, stream));
    EXPECT(first_value(value) == 4);
    OK(cudaGraphExecDestroy(graph));
}

static void graph_races_with_copy(int variant) {
    (void)variant;
    float *sum = device_floats(1), *term = device_floats(1);
    begin_capture();
    OK(launch_add(stream, sum, term, 1));
    OK(cudaGraphLaunch(end_capture(), stream));
    OK(cudaMemsetAsync(term, 0, sizeof *term, other_stream));
}

const Case capture_cases[] = {
    {"capture: a rate in device memory", rate_changes, false, .seeds = 2},
    {"capture: a rate frozen as an argument", rate_changes, true, "expected first_value(sum) == 6"},
    {"capture: an allocation", calls_while_capturing, ALLOCATE},
    {"capture: a wait for the stream", calls_while_capturing, WAIT_FOR_STREAM},
    {"capture: a wait for the device", calls_while_capturing, WAIT_FOR_DEVICE},
    {"capture: a query of its event", calls_while_capturing, QUERY_CAPTURED_EVENT},
    {"capture: a wait for an outside event", calls_while_capturing, WAIT_FOR_OUTSIDE_EVENT},
    {"capture: a fork that rejoins", forks, true},
    {"capture: a fork that does not", forks, false},
    {"capture: a graph races with a copy", graph_races_with_copy, .complaint = "race: the kernel"},
    {0},
};
