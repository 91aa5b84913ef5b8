#include "tests/cudasim/self-test/cases.h"

static void launch_once(cudaGraphExec_t graph) {
    OK(cudaGraphLaunch(graph, stream));
    OK(cudaStreamSynchronize(stream));
    OK(cudaGraphExecDestroy(graph));
}

enum { ORDERED, FILL_AGAINST_FILL, KERNEL_AGAINST_FILL, FILL_AGAINST_KERNEL };

static void clear(cudaStream_t queue, float *value, bool by_kernel) {
    OK(by_kernel ? launch_fill(queue, value, 1, 0) : cudaMemsetAsync(value, 0, sizeof *value, queue));
}

static void both_write(int flaw) {
    float *value = device_floats(1);
    begin_capture();
    wait_for(other_stream, stream);
    clear(other_stream, value, flaw == FILL_AGAINST_KERNEL);
    if (flaw == ORDERED)
        wait_for(stream, other_stream);
    clear(stream, value, flaw == KERNEL_AGAINST_FILL);
    wait_for(stream, other_stream);
    launch_once(end_capture());
}

enum { NO_WAIT_FOR_READER = 1, NO_WAIT_FOR_WRITER };

// Either flaw gives the right sum in the order of capture.
static void kernels_share(int flaw) {
    enum { LAUNCHES = 20 };
    float *sum = device_floats(1), *term = device_floats(1);
    OK(launch_fill(stream, sum, 1, 0));
    OK(launch_fill(stream, term, 1, 0));
    begin_capture();
    wait_for(other_stream, stream);
    OK(launch_fill(stream, term, 1, 1));
    if (flaw != NO_WAIT_FOR_WRITER)
        wait_for(other_stream, stream);
    OK(launch_add(other_stream, sum, term, 1));
    if (flaw != NO_WAIT_FOR_READER)
        wait_for(stream, other_stream);
    OK(launch_fill(stream, term, 1, 0));
    wait_for(stream, other_stream);
    cudaGraphExec_t graph = end_capture();
    for (int i = 1; i < LAUNCHES; i++)
        OK(cudaGraphLaunch(graph, stream));
    launch_once(graph);
    EXPECT(first_value(sum) == LAUNCHES);
}

enum { LAYERS = 200, WIDTH = 300, STEPS = 10 };

// Like a backward pass: each layer forks, and the side stream is joined now and then. All of it lies in one
// allocation, so that the streams' buffers share pages.
static void queue_step(float *arena, cudaStream_t side) {
    float *total = arena + 2 * LAYERS * WIDTH;
    for (int layer = 0; layer < LAYERS; layer++) {
        float *made = arena + 2 * layer * WIDTH, *copied = made + WIDTH;
        OK(launch_fill(stream, made, WIDTH, 1));
        wait_for(other_stream, stream);
        OK(cudaMemcpyAsync(copied, made, WIDTH * sizeof(float), cudaMemcpyDeviceToDevice, other_stream));
        if (side != other_stream)
            wait_for(side, other_stream);
        OK(launch_add(side, total, copied, WIDTH));
        if (layer % 50 == 49)
            wait_for(stream, side);
    }
}

enum { UNCAPTURED, CAPTURED, THREE_STREAMS };

static void forks_often(int form) {
    float *arena = device_floats((2 * LAYERS + 1) * WIDTH), *total = arena + 2 * LAYERS * WIDTH;
    cudaStream_t third;
    OK(cudaStreamCreateWithFlags(&third, cudaStreamNonBlocking));
    OK(launch_fill(stream, total, WIDTH, 0));
    if (form == UNCAPTURED) {
        for (int step = 0; step < STEPS; step++)
            queue_step(arena, other_stream);
    } else {
        begin_capture();
        queue_step(arena, form == THREE_STREAMS ? third : other_stream);
        cudaGraphExec_t graph = end_capture();
        for (int step = 1; step < STEPS; step++)
            OK(cudaGraphLaunch(graph, stream));
        launch_once(graph);
    }
    EXPECT(first_value(total) == STEPS * LAYERS);
    OK(cudaStreamDestroy(third));
}

// The watch for a rival outside the graph must outlast those for rivals within it, even on the same page.
static void races_with_outsider(int variant) {
    (void)variant;
    float *values = device_floats(2), *apart = device_floats(1), *copy = device_floats(1);
    begin_capture();
    wait_for(other_stream, stream);
    OK(cudaMemcpyAsync(copy, values, sizeof(float), cudaMemcpyDeviceToDevice, other_stream));
    clear(stream, apart, true);
    wait_for(stream, other_stream);
    clear(stream, values + 1, true);
    cudaGraphExec_t graph = end_capture();
    OK(cudaGraphLaunch(graph, stream));
    OK(cudaMemcpyAsync(pinned_floats(1), values + 1, sizeof(float), cudaMemcpyDeviceToHost, other_stream));
    OK(cudaStreamSynchronize(stream));
}

const Case branch_cases[] = {
    {"branches: ordered writes", both_write, ORDERED, .seeds = 3},
    {"branches: two fills", both_write, FILL_AGAINST_FILL, "race: cudaMemsetAsync", .seeds = 3},
    {"branches: two skipped fills", both_write, FILL_AGAINST_FILL, "race: ", "CUDASIM_SKIP_WORK=1"},
    {"branches: a kernel against a fill", both_write, KERNEL_AGAINST_FILL, "race: the kernel", .seeds = 3},
    {"branches: a fill against a kernel", both_write, FILL_AGAINST_KERNEL, "race: the kernel", .seeds = 3},
    {"branches: ordered kernels", kernels_share, RIGHT, .seeds = 3},
    {"branches: a late reader", kernels_share, NO_WAIT_FOR_READER, "expected first_value(sum)"},
    {"branches: an early reader", kernels_share, NO_WAIT_FOR_WRITER, "expected first_value(sum)",
     "CUDASIM_SEED=1"},
    {"branches: many forks, uncaptured", forks_often, UNCAPTURED, .seeds = 2},
    {"branches: many forks, captured", forks_often, CAPTURED, .seeds = 2},
    {"branches: many forks on three streams", forks_often, THREE_STREAMS, .seeds = 2},
    {"branches: a rival outside the graph", races_with_outsider, .complaint = "race: the kernel"},
    {0},
};
