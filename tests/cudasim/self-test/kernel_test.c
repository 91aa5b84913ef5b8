#include "tests/cudasim/self-test/cases.h"

#include <stdint.h>
#include <string.h>

static void sums_rows(int flaw) {
    enum { ROWS = 16, LENGTH = 1000 };
    float *rows = device_floats((size_t)ROWS * LENGTH), *device_sums = device_floats(ROWS), sums[ROWS];
    for (size_t row = 0; row < ROWS; row++)
        OK(launch_fill(stream, rows + row * LENGTH, LENGTH, (float)row));
    OK(launch_row_sums(stream, device_sums, rows, ROWS, LENGTH, flaw));
    download(sums, device_sums, sizeof sums);
    for (int row = 0; row < ROWS; row++)
        EXPECT(sums[row] == (float)(row * LENGTH));
}

static void every_thread_runs_once(int variant) {
    (void)variant;
    unsigned long long *counter = (void *)device_floats(2), total, threads = 3ull * 4 * 5 * 7 * 3 * 2;
    OK(cudaMemsetAsync(counter, 0, sizeof total, stream));
    OK(launch_census(stream, (dim3){3, 4, 5}, (dim3){7, 3, 2}, counter));
    download(&total, counter, sizeof total);
    EXPECT(total == threads * (threads + 1) / 2);
}

static void last_block_finishes(int variant) {
    (void)variant;
    unsigned *device = (void *)device_floats(3), words[3];
    OK(cudaMemsetAsync(device, 0, sizeof words, stream));
    OK(launch_last_block(stream, 9, device));
    download(words, device, sizeof words);
    EXPECT(words[0] == 0 && words[2] == 8);
}

enum { MOST_BLOCKS = 264, MOST_THREADS = 256, ROUNDS = 3 };

static void expect_turned(const float *device, int blocks, int threads) {
    static float values[MOST_BLOCKS * MOST_THREADS];
    int count = blocks * threads;
    download(values, device, (size_t)count * sizeof(float));
    for (int i = 0; i < count; i++)
        EXPECT(values[i] == (float)((i + ROUNDS * threads) % count));
}

static void turns_ring(int flaw) {
    enum { BLOCKS = 7, THREADS = 70 };
    float *values = device_floats(2 * BLOCKS * THREADS);
    OK(launch_ring(stream, BLOCKS, THREADS, values, ROUNDS, flaw));
    expect_turned(values, BLOCKS, THREADS);
    sums_rows(SUM_RIGHT);
}

static void fills_device(int variant) {
    (void)variant;
    struct cudaDeviceProp properties;
    OK(cudaGetDeviceProperties(&properties, 0));
    EXPECT(properties.cooperativeLaunch && 2 * properties.multiProcessorCount == MOST_BLOCKS);
    float *values = device_floats(2 * MOST_BLOCKS * MOST_THREADS);
    EXPECT(launch_ring(stream, MOST_BLOCKS + 1, 1, values, ROUNDS, RING_RIGHT) ==
           cudaErrorCooperativeLaunchTooLarge);
    turns_ring(RING_RIGHT);
    begin_capture();
    OK(launch_ring(stream, MOST_BLOCKS, MOST_THREADS, values, ROUNDS, RING_RIGHT));
    cudaGraphExec_t graph = end_capture();
    for (int i = 0; i < 2; i++)
        OK(cudaGraphLaunch(graph, stream));
    expect_turned(values, MOST_BLOCKS, MOST_THREADS);
    OK(cudaGraphExecDestroy(graph));
}

static void launches_have_limits(int variant) {
    (void)variant;
    dim3 one = {1, 1, 1};
    EXPECT(launch_census(stream, (dim3){0, 1, 1}, one, NULL) == cudaErrorInvalidConfiguration);
    EXPECT(launch_census(stream, (dim3){1, 65536, 1}, one, NULL) == cudaErrorInvalidConfiguration);
    EXPECT(launch_census(stream, one, (dim3){33, 32, 1}, NULL) == cudaErrorInvalidConfiguration);
    EXPECT(launch_census(stream, one, (dim3){1, 1, 65}, NULL) == cudaErrorInvalidConfiguration);
}

static void narrows(int variant) {
    (void)variant;
    float *device = device_floats(8);
    upload(device, (float[]){1, -2, 65536, 4}, 4 * sizeof(float));
    OK(launch_narrow(stream, device + 4, device));
    uint16_t got[8], wanted[8] = {0x3c00, 0xc000, 0x7c00, 0x3800, 0x3f80, 0xc000, 0x4780, 0x3f00};
    download(got, device + 4, sizeof got);
    EXPECT(memcmp(got, wanted, sizeof got) == 0);
}

const Case kernel_cases[] = {
    {"kernels: shuffles and a barrier", sums_rows, SUM_RIGHT, .seeds = 3},
    {"kernels: threads return before a barrier", sums_rows, SUM_EARLY_EXIT, .seeds = 3},
    {"kernels: a missing barrier", sums_rows, SUM_NO_BARRIER, "expected sums[row]", .seeds = 3},
    {"kernels: a divergent barrier", sums_rows, SUM_DIVERGENT_BARRIER, "divergent barrier"},
    {"kernels: a divergent shuffle", sums_rows, SUM_DIVERGENT_SHUFFLE, "divergent shuffle"},
    {"kernels: grids of three dimensions", every_thread_runs_once, .seeds = 2},
    {"kernels: a spin, atomics and a fence", last_block_finishes, .seeds = 3},
    {"kernels: grid barriers", turns_ring, RING_RIGHT, .seeds = 3},
    {"kernels: a missing grid barrier", turns_ring, RING_NO_BARRIER, "expected values[i]", .seeds = 3},
    {"kernels: a grid barrier in an ordinary launch", turns_ring, RING_NOT_COOPERATIVE,
     "outside a cooperative"},
    {"kernels: a thread misses a grid barrier", turns_ring, RING_THREAD_RETURNS,
     "thread 3 of a block returns"},
    {"kernels: a block misses a grid barrier", turns_ring, RING_BLOCK_RETURNS, "6 of 7 blocks wait",
     .seeds = 3},
    {"kernels: the largest cooperative grid, captured", fills_device},
    {"kernels: launch limits", launches_have_limits},
    {"kernels: vectors and 16-bit floats", narrows},
    {0},
};
