#include "tests/cudasim/self-test/cases.h"

enum { NO_HOST_WAIT = 1, NO_WAIT_FOR_CONSUMED, NO_WAIT_FOR_COPIED, WAIT_BEFORE_RECORD };
enum { COUNT = 300, STEPS = 40 };

// The two device buffers and the sums share a page, which must not look like a race.
static void double_buffers(int flaw) {
    float *sums = device_floats((size_t)3 * COUNT), *device[2] = {sums + COUNT, sums + COUNT + COUNT};
    float *pinned[2] = {pinned_floats(COUNT), pinned_floats(COUNT)};
    cudaEvent_t copied[2] = {new_event(), new_event()}, consumed[2] = {new_event(), new_event()};
    float *apart = device_floats(COUNT);
    if (flaw != RIGHT)
        device[1] = apart;
    OK(launch_fill(stream, sums, COUNT, 0));
    for (int step = 0; step < STEPS; step++) {
        int slot = step % 2;
        if (flaw != NO_HOST_WAIT)
            OK(cudaEventSynchronize(copied[slot]));
        for (int i = 0; i < COUNT; i++)
            pinned[slot][i] = (float)step;
        if (flaw != NO_WAIT_FOR_CONSUMED)
            OK(cudaStreamWaitEvent(other_stream, consumed[slot], 0));
        if (flaw == WAIT_BEFORE_RECORD)
            OK(cudaStreamWaitEvent(stream, copied[slot], 0));
        OK(cudaMemcpyAsync(device[slot], pinned[slot], COUNT * sizeof(float), cudaMemcpyDefault,
                           other_stream));
        OK(cudaEventRecord(copied[slot], other_stream));
        if (flaw != NO_WAIT_FOR_COPIED && flaw != WAIT_BEFORE_RECORD)
            OK(cudaStreamWaitEvent(stream, copied[slot], 0));
        OK(launch_add(stream, sums, device[slot], COUNT));
        OK(cudaEventRecord(consumed[slot], stream));
    }
    EXPECT(first_value(sums) == STEPS * (STEPS - 1) / 2.0);
}

static void copies_race(int ordered) {
    float *values = device_floats(8), host[4] = {0};
    OK(cudaMemsetAsync(values, 0, 5 * sizeof(float), other_stream));
    if (ordered)
        OK(cudaStreamSynchronize(other_stream));
    upload(values + 4, host, sizeof host);
}

static void downloads_arrive_late(int variant) {
    (void)variant;
    float *device = device_floats(1), *pinned = pinned_floats(1), pageable = 7;
    upload(device, &pageable, sizeof pageable);
    pageable = *pinned = 0;
    OK(cudaMemcpyAsync(pinned, device, sizeof(float), cudaMemcpyDeviceToHost, stream));
    OK(cudaMemcpyAsync(&pageable, device, sizeof(float), cudaMemcpyDeviceToHost, stream));
    EXPECT(*pinned == 0 && pageable == 0);
    while (cudaStreamQuery(stream) == cudaErrorNotReady)
        OK(cudaGetLastError());
    EXPECT(*pinned == 7 && pageable == 7);
}

// Nothing is known of two kernels, so only their order can show that it is left to chance.
static void kernels_come_in_both_orders(int variant) {
    (void)variant;
    float *value = device_floats(1);
    int second_won = 0, rounds = 200;
    for (int round = 0; round < rounds; round++) {
        OK(launch_fill(stream, value, 1, 1));
        OK(launch_fill(other_stream, value, 1, 2));
        OK(cudaDeviceSynchronize());
        second_won += first_value(value) == 2;
    }
    EXPECT(second_won > 0 && second_won < rounds);
}

static void some_work_runs_early(int variant) {
    (void)variant;
    float *device = device_floats(1), *pinned = pinned_floats(1);
    OK(launch_fill(stream, device, 1, 1));
    int early = 0, rounds = 500;
    for (int round = 0; round < rounds; round++) {
        *pinned = 0;
        OK(cudaMemcpyAsync(pinned, device, sizeof(float), cudaMemcpyDeviceToHost, stream));
        early += *pinned == 1;
        OK(cudaStreamSynchronize(stream));
    }
    EXPECT(early > 0 && early < rounds);
}

static void queues_overflow(int count) {
    float *values = device_floats(2);
    OK(launch_fill(stream, values, 2, 1));
    for (int i = 0; i < count; i++)
        OK(launch_add(stream, values, values + 1, 1));
    EXPECT(first_value(values) == (float)count + 1);
}

static void uses_stream(int destroyed) {
    if (destroyed)
        OK(cudaStreamDestroy(stream));
    launch_fill(destroyed ? stream : NULL, device_floats(1), 1, 0);
}

const Case stream_cases[] = {
    {"streams: double buffers", double_buffers, RIGHT, .seeds = 8},
    {"streams: no wait before refilling", double_buffers, NO_HOST_WAIT, "race: the host changed"},
    {"streams: no wait for the last reader", double_buffers, NO_WAIT_FOR_CONSUMED, "race: the kernel"},
    {"streams: no wait for the copy", double_buffers, NO_WAIT_FOR_COPIED, "race: the kernel"},
    {"streams: a wait before its record", double_buffers, WAIT_BEFORE_RECORD, "race: the kernel"},
    {"streams: copies ordered by the host", copies_race, true, .seeds = 4},
    {"streams: unordered copies", copies_race, false, "race: cudaMem", .seeds = 4},
    {"streams: downloads arrive late", downloads_arrive_late},
    {"streams: unordered kernels", kernels_come_in_both_orders, .seeds = 1},
    {"streams: a seed makes some work early", some_work_runs_early, .setting = "CUDASIM_SEED=1"},
    {"streams: a host that never waits", queues_overflow, 5000},
    {"streams: the default stream", uses_stream, false, "the default stream"},
    {"streams: a destroyed stream", uses_stream, true, "the stream was destroyed"},
    {0},
};
